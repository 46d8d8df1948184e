"""Converts the text of a constraint to an expression tree. The text is parsed, never executed."""

import ast
import math
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from asktell import limits
from asktell.domain import validation
from asktell.domain.expressions import (
    AtLeast,
    Call,
    Comparison,
    Lookup,
    PointEvaluator,
    Predicate,
    Sum,
    Term,
    iter_names,
)
from asktell.domain.parameters import Choice, Levels, Ordinal
from asktell.domain.space import Space
from asktell.errors import InvalidArgument

_TOKEN_PATTERN = re.compile(
    r"(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)|(?P<word>[^\W\d]\w*)"
    r"""|(?P<name>`(?:[^`]|``)++`)|(?P<label>'(?:[^']|'')*+'|"(?:[^"]|"")*+")"""
    r"|(?P<symbol>[<>=!]=|\*\*|[-+*/()\[\]<>,.])|(?P<other>\S)"
)
_CONSTANTS = {"True": True, "true": True, "False": False, "false": False, "None": None}
_OPERATORS: dict[type[ast.operator], str] = {ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power"}
_UNARY_FUNCTIONS = ("abs", "sqrt", "exp", "log")
_VARIADIC_FUNCTIONS = {"hypot": "hypot", "min": "minimum", "max": "maximum"}
_FUNCTIONS = (*_UNARY_FUNCTIONS, *_VARIADIC_FUNCTIONS, "count_nonzero", "is_active")
_LABELS_PER_OPERATION = 1000  # the size of a lookup table that counts as one more operation


@dataclass(frozen=True)
class _Literal:
    value: Any


class ExpressionParser:
    """Parses the constraints of one study, which share the limit on the number of operations."""

    def __init__(self, space: Space, outcome_names: Collection[str]) -> None:
        self._space, self._names = space, dict.fromkeys([*space, *outcome_names])
        self._operation_count = self._visit_count = 0
        self._operands: list[str | _Literal] = []
        """The names and literals of the current text. The placeholder `_i` refers to index `i`."""

    def parse_predicate(self, text: str) -> Predicate:
        self._operands, self._visit_count = [], 0
        try:
            return self._convert_predicate(ast.parse(self._replace_operands(text), mode="eval").body, 0)
        except SyntaxError, RecursionError, MemoryError:
            reason = "it is not an expression like 'a + 2*b <= 10', or is nested too deeply"
        except (ValueError, InvalidArgument) as error:
            reason = str(error).removeprefix("constraints: ")
        raise InvalidArgument(f"constraints: cannot use {text[:200]!r}: {reason}")

    def _replace_operands(self, text: str) -> str:
        """Return `text` with placeholders, so that Python's keywords, such as `yield`, are valid names."""
        tokens, is_after_operand = [], False
        for match in _TOKEN_PATTERN.finditer(text):
            kind, token = match.lastgroup, match[0]
            if kind == "other":
                raise ValueError(
                    f"unexpected {token!r}; use == for equality, ** for a power, 'and', 'or' and 'not' for "
                    "logic, quotes around labels, and backticks around names with special characters"
                )
            if kind == "symbol":
                is_after_operand = token in (")", "]")
            elif is_after_operand and token in ("and", "or", "in", "not"):
                is_after_operand = token == "not"  # of `not in`
            elif token != "not" or token in self._names:
                self._operands.append(self._read_operand(kind, token))
                token, is_after_operand = f"_{len(self._operands) - 1}", True
            tokens.append(token)
        return " ".join(tokens)

    def _read_operand(self, kind: str | None, token: str) -> str | _Literal:
        if kind == "word":
            return _Literal(_CONSTANTS[token]) if token in _CONSTANTS and token not in self._names else token
        if kind == "number":
            return _Literal(float(token))
        content = token[1:-1].replace(2 * token[0], token[0])
        return content if kind == "name" else _Literal(content)

    def _convert_predicate(self, node: ast.expr, depth: int) -> Predicate:
        self._count_visit(depth)
        operands: list[Predicate]
        match node:
            case ast.BoolOp(op=operator, values=values):
                operands = [self._convert_predicate(value, depth + 1) for value in values]
                return AtLeast(len(operands) if isinstance(operator, ast.And) else 1, tuple(operands))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self._convert_predicate(operand, depth + 1).negate()
            case ast.Compare(left=first, ops=operators, comparators=others):
                operands = [
                    self._convert_comparison(left, operator, right, depth + 1)
                    for operator, (left, right) in zip(operators, pairwise([first, *others]), strict=True)
                ]
                return operands[0] if len(operands) == 1 else AtLeast(len(operands), tuple(operands))
            case ast.Call(func=ast.Name(id=function)) if self._get_operand(function) == "is_active":
                if len(node.args) != 1 or (name := self._get_name(node.args[0])) not in self._space:
                    raise ValueError("is_active takes the name of one parameter")
                return self._build_flag(Lookup(name, {}, 1.0))
            case ast.Name() if (name := self._get_label_parameter(node)) and self._has_type(name, bool):
                return self._build_membership(name, [True])
        raise ValueError("it needs a comparison, such as <=, >= or ==")

    def _convert_comparison(
        self, left: ast.expr, operator: ast.cmpop, right: ast.expr, depth: int
    ) -> Predicate:
        if isinstance(operator, ast.NotEq | ast.NotIn):
            opposite = ast.Eq() if isinstance(operator, ast.NotEq) else ast.In()
            return self._convert_comparison(left, opposite, right, depth).negate()
        left_name, right_name = self._get_label_parameter(left), self._get_label_parameter(right)
        if isinstance(operator, ast.In):
            if not isinstance(right, ast.List | ast.Tuple) or not right.elts:
                raise ValueError("'in' needs a list of values, such as ['THF', 'DMF']")
            if left_name:
                return self._build_membership(left_name, map(self._convert_label, right.elts))
            return AtLeast(1, tuple(self._convert_comparison(left, ast.Eq(), e, depth) for e in right.elts))
        if left_name and right_name and isinstance(operator, ast.Eq):
            labels = dict.fromkeys([*self._get_labels(left_name), *self._get_labels(right_name)])
            codes = {label: code for code, label in enumerate(labels, 1)}
            sides = [self._build_lookup(name, codes) for name in (left_name, right_name)]
        elif (name := left_name or right_name) and self._is_label_test(name, operator, left, right):
            label = self._convert_label(right if left_name else left)
            if isinstance(operator, ast.Eq):
                return self._build_membership(name, [label])
            ranks = {value: rank for rank, value in enumerate(self._get_labels(name), 1)}
            validation.validate_member(label, ranks, "constraints", f"value of {name!r}:")
            sides = [self._build_lookup(name, ranks), Sum({}, ranks[label])][:: 1 if left_name else -1]
        else:
            sides = [self._convert_sum(side, depth) for side in (left, right)]
        return self._build_comparison(_add_sums([(sides[0], 1.0), (sides[1], -1.0)]), operator)

    def _is_label_test(self, name: str, operator: ast.cmpop, *sides: ast.expr) -> bool:
        """Return whether the parameter `name` is compared with a label, as opposed to arithmetically."""
        if self._has_type(name, int, float):
            is_literal = (isinstance(s, ast.Name) and not self._get_name(s) for s in sides)
            return isinstance(operator, ast.Eq) and any(is_literal)
        return isinstance(operator, ast.Eq) or isinstance(self._space[name], Ordinal)

    def _convert_label(self, node: ast.expr) -> Any:
        match node:
            case ast.Tuple(elts=items):
                return tuple(map(self._convert_label, items))
            case ast.Name(id=placeholder) if isinstance(operand := self._get_operand(placeholder), _Literal):
                return operand.value
            case ast.UnaryOp(op=ast.USub()) if not (number := self._convert_sum(node, 0)).coefficients:
                return number.constant
        raise ValueError("a choice can only be compared with its values; put labels in quotes, as in 'THF'")

    def _convert_sum(self, node: ast.expr, depth: int) -> Sum:
        """Flatten additions without recursion, because a sum may have hundreds of terms."""
        parts, stack = [], [(node, 1.0)]
        while stack:
            self._count_visit(depth)
            node, sign = stack.pop()
            match node:
                case ast.BinOp(op=ast.Add() | ast.Sub() as operator):
                    stack += [
                        (node.right, sign if isinstance(operator, ast.Add) else -sign),
                        (node.left, sign),
                    ]
                case ast.UnaryOp(op=ast.UAdd() | ast.USub() as sign_operator):
                    stack.append((node.operand, sign if isinstance(sign_operator, ast.UAdd) else -sign))
                case _:
                    parts.append((self._convert_term(node, depth + 1), sign))
        return _add_sums(parts)

    def _convert_term(self, node: ast.expr, depth: int) -> Sum:
        match node:
            case ast.Name() if name := self._get_name(node):
                return self._convert_variable(node, name)
            case ast.Name():
                if type(value := self._convert_label(node)) is not float:
                    raise ValueError(f"{value!r} is not a number")
                return Sum({}, value)
            case ast.Attribute(value=owner, attr=placeholder):
                return self._convert_descriptor(self._get_name(owner), self._get_operand(placeholder))
            case ast.BinOp(op=operator) if function := _OPERATORS.get(type(operator)):
                left, right = self._convert_sum(node.left, depth), self._convert_sum(node.right, depth)
                if function == "multiply" and not (left.coefficients and right.coefficients):
                    return _add_sums(
                        [(left, right.constant) if left.coefficients else (right, left.constant)]
                    )
                if function == "divide" and not right.coefficients:
                    return _add_sums([(left, self._build_call(function, [Sum({}, 1.0), right]).constant)])
                return self._build_call(function, [left, right])
            case ast.Call(func=ast.Name(id=function)) if self._get_operand(function) != "is_active":
                return self._convert_call(self._get_operand(function), node, depth)
            case ast.Call() | ast.Compare() | ast.BoolOp() | ast.UnaryOp():
                return Sum({self._convert_predicate(node, depth): 1.0})
        raise SyntaxError

    def _convert_variable(self, node: ast.expr, name: str) -> Sum:
        if not self._get_label_parameter(node):
            return Sum({name: 1.0})
        if self._has_type(name, bool):
            return Sum({self._build_membership(name, [True]): 1.0})
        if not self._has_type(name, int, float):
            raise ValueError(f"{name!r} is not numeric; compare it with a label in quotes, using == or 'in'")
        return self._build_lookup(name, {value: value for value in self._get_labels(name)})

    def _convert_descriptor(self, name: str, descriptor: str | _Literal) -> Sum:
        parameter = self._space.get(name)
        if not isinstance(parameter, Choice) or not parameter.descriptor_names:
            raise ValueError("a dot must follow the name of a choice that has descriptors")
        if not isinstance(descriptor, str):
            raise ValueError("a dot must be followed by the name of a descriptor")
        validation.validate_member(descriptor, parameter.descriptor_names, "constraints", "descriptor")
        return self._build_lookup(name, parameter.get_descriptor(descriptor))

    def _convert_call(self, function: str | _Literal, node: ast.Call, depth: int) -> Sum:
        if not isinstance(function, str) or node.keywords:
            raise SyntaxError
        validation.validate_member(function, _FUNCTIONS, "constraints", "function")
        items = node.args[0].elts if len(node.args) == 1 and isinstance(node.args[0], ast.List) else node.args
        arguments = [self._convert_sum(item, depth) for item in items]
        if not arguments or (function in _UNARY_FUNCTIONS and len(arguments) > 1):
            raise ValueError(f"{function} cannot take {len(arguments)} arguments")
        if function == "count_nonzero":
            return Sum({self._build_comparison(argument, ast.Eq()).negate(): 1.0 for argument in arguments})
        if function in _VARIADIC_FUNCTIONS and len(arguments) == 1:
            raise ValueError(f"{function} needs two or more arguments")
        return self._build_call(_VARIADIC_FUNCTIONS.get(function, function), arguments)

    def _build_call(self, function: str, arguments: Sequence[Sum]) -> Sum:
        call = Call(function, tuple(arguments))
        if term_count := sum(len(argument.coefficients) for argument in arguments):
            self._count_operations(max(term_count, len(arguments)))
            return Sum({call: 1.0})
        if math.isnan(constant := PointEvaluator({}).evaluate(call)):
            raise ValueError(f"{function} of {[argument.constant for argument in arguments]} is not finite")
        return Sum({}, constant)

    def _build_comparison(self, difference: Sum, operator: ast.cmpop) -> Predicate:
        """Return the predicate that compares `difference` with zero by `operator`."""
        self._count_operations(1)
        if not any(difference.coefficients.values()):
            raise ValueError("a comparison depends on no parameter or outcome")
        bound = 0.0 - difference.constant
        low = -math.inf if isinstance(operator, ast.Lt | ast.LtE) else bound
        high = math.inf if isinstance(operator, ast.Gt | ast.GtE) else bound
        comparison = Comparison(difference.coefficients, low, high, isinstance(operator, ast.Lt | ast.Gt))
        return self._convert_count(comparison) or comparison

    def _convert_count(self, comparison: Comparison) -> AtLeast | None:
        """Restate a bound on a number of true predicates as logic, so that a search can choose among them."""
        predicates = tuple(term for term in comparison.coefficients if isinstance(term, Comparison | AtLeast))
        if len(predicates) < len(comparison.coefficients) or len(set(comparison.coefficients.values())) > 1:
            return None
        size = len(predicates)
        bound = replace(comparison, coefficients={"count": comparison.coefficients[predicates[0]]})
        counts = [count for count in range(size + 1) if PointEvaluator({"count": count}).evaluate(bound)]
        lower = AtLeast(min(counts, default=size + 1), predicates)
        if not counts or counts[-1] == size:
            return lower
        upper = AtLeast(size - counts[-1], tuple(predicate.negate() for predicate in predicates))
        if not counts[0]:
            return upper
        self._count_operations(sum(1 for _ in iter_names(lower)))  # the tree holds `predicates` twice
        return AtLeast(2, (lower, upper))

    def _build_membership(self, name: str, labels: Iterable[Any]) -> Comparison:
        table = dict.fromkeys(labels, 1.0)
        for label in table:
            validation.validate_member(label, self._get_labels(name), "constraints", f"value of {name!r}:")
        return self._build_flag(Lookup(name, table, 0.0))

    def _build_flag(self, lookup: Lookup) -> Comparison:
        self._count_operations(1)
        return Comparison({lookup: 1.0}, 0.5, math.inf)

    def _build_lookup(self, name: str, table: dict[Any, Any]) -> Sum:
        self._count_operations(1 + len(table) // _LABELS_PER_OPERATION)
        return Sum({Lookup(name, table, math.nan): 1.0})

    def _get_operand(self, placeholder: str) -> str | _Literal:
        return self._operands[int(placeholder[1:])]

    def _get_name(self, node: ast.expr) -> str:
        """Return the parameter or outcome that `node` names, or "" if `node` is no name."""
        if not isinstance(node, ast.Name) or not isinstance(name := self._get_operand(node.id), str):
            return ""
        validation.validate_member(name, self._names, "constraints")
        return name

    def _get_label_parameter(self, node: ast.expr) -> str:
        """Return the name of the parameter with labels as values that `node` names, or ""."""
        name = self._get_operand(node.id) if isinstance(node, ast.Name) else ""
        return (
            name if isinstance(name, str) and name in self._space and not self._space[name].is_numeric else ""
        )

    def _get_labels(self, name: str) -> Collection[Any]:
        parameter = self._space[name]
        assert isinstance(parameter, Levels)
        return parameter.index

    def _has_type(self, name: str, *types: type) -> bool:
        return all(type(label) in types for label in self._get_labels(name))

    def _count_visit(self, depth: int) -> None:
        """A chained comparison converts its inner operands twice, so nested chains multiply the visits."""
        self._visit_count += 1
        if depth > limits.CONSTRAINT_DEPTH or self._visit_count > 2 * limits.TEXT:
            raise ValueError(f"it is too large, or nests more than {limits.CONSTRAINT_DEPTH} operations")

    def _count_operations(self, count: int) -> None:
        self._operation_count += count
        if self._operation_count > limits.CONSTRAINT_OPERATIONS:
            raise ValueError(
                f"the constraints have more than {limits.CONSTRAINT_OPERATIONS:,} comparisons and nonlinear "
                "operations in all"
            )


def _add_sums(parts: Iterable[tuple[Sum, float]]) -> Sum:
    """Return the linear combination of the (sum, factor) pairs in `parts`."""
    coefficients: dict[Term, float] = {}
    constant = 0.0
    for part, factor in parts:
        constant += factor * part.constant
        for term, coefficient in part.coefficients.items():
            coefficients[term] = coefficients.get(term, 0.0) + factor * coefficient
    if not all(map(math.isfinite, [constant, *coefficients.values()])):
        raise ValueError("a coefficient or constant overflows a double")
    return Sum(coefficients, constant)
