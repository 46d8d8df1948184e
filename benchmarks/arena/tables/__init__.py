"""Problems on measured tables: screens with descriptors, related tasks, and learning curves."""
