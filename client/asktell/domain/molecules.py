"""Descriptors of molecules, which RDKit computes from SMILES on the client."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from asktell import limits
from asktell.domain import validation
from asktell.domain.descriptors import Descriptors
from asktell.domain.validation import Value
from asktell.errors import InvalidArgument


def compute_molecular_descriptors(smiles: Any, labels: Sequence[Value], field: str) -> Descriptors:
    """Return a row for each of `labels` in `smiles`, a mapping or a series. None gives an empty row."""
    if not isinstance(smiles, Mapping) and not hasattr(smiles, "iloc"):
        raise validation.make_type_error(field, "{label: SMILES}", smiles)
    rows: dict[Value, Mapping[str, float]] = {}
    for label in (label for label in labels if label in smiles):
        text = validation.validate_str(
            "" if smiles[label] is None else smiles[label], f"{field}[{label!r}]", limits.LABEL
        )
        if (row := _compute_row(text.strip())) is None:
            raise validation.make_type_error(f"{field}[{label!r}]", "a valid SMILES string", text)
        rows[label] = row
    return Descriptors.from_rows(rows, field)


@lru_cache(1024)  # a command validates its study file more than once
def _compute_row(smiles: str) -> Mapping[str, float] | None:
    try:
        from rdkit import Chem, rdBase
        from rdkit.Chem.Descriptors import CalcMolDescriptors
    except ImportError:
        raise InvalidArgument("smiles: needs RDKit; install asktell with its extra `chem`") from None
    if not smiles:
        return {}
    options: Any = Chem.SmilesParserParams()
    options.parseName = False  # or the text after a space would be dropped as the molecule's name
    with rdBase.BlockLogs():
        molecule = Chem.MolFromSmiles(smiles, options)
        return None if molecule is None else dict(CalcMolDescriptors(molecule))  # type: ignore[no-untyped-call]
