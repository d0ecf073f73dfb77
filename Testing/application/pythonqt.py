"""Qt objects as PythonQt shows them. What PythonQt would only print is kept in `faults`, to fail the test."""

import inspect
import traceback

from PySide6 import QtWidgets

from application.names import CLASSES, READ_ONLY

faults = []
_CONVERSIONS = {"int": int, "bool": bool, "QString": str, "QStringList": list}


def _members(name, kind):
    entry = CLASSES[name]
    inherited = _members(entry["base"], kind) if entry["base"] else {}
    return inherited | (entry[kind] if isinstance(entry[kind], dict) else dict.fromkeys(entry[kind]))


def _types(signature):
    return list(filter(None, signature[signature.index("(") + 1 : -1].split(",")))


def _fits(value, kind):
    if kind.startswith("vtk"):
        return value is None or (hasattr(value, "IsA") and value.IsA(kind[:-1]))
    if kind.endswith("*"):
        return isinstance(value, getattr(QtWidgets, kind[:-1]))
    return isinstance(value, list | tuple if kind == "QStringList" else _CONVERSIONS[kind])


def real(value):
    return object.__getattribute__(value, "_real") if isinstance(value, Wrapped) else value


def wrapped(value):
    name = next((kind.__name__ for kind in type(value).__mro__ if kind.__name__ in CLASSES), None)
    return Wrapped(name, value) if name else value


class Wrapped:
    def __init__(self, name, target):
        self.__dict__.update(_name=name, _real=target)
        vars(target).setdefault("_connections", [])

    def _is_native(self, name):
        return name not in getattr(self._real, "OWN", "").split()

    def __getattr__(self, name):
        if name in _members(self._name, "properties"):
            return self._real.property(name) if self._is_native(name) else getattr(self._real, name)
        if not (forms := _members(self._name, "methods").get(name)):
            raise AttributeError(f"{self._name} has no attribute named '{name}'")

        def call(*arguments):
            arguments = list(map(real, arguments))
            if not any(
                len(kinds) == len(arguments) and all(map(_fits, arguments, kinds))
                for kinds in map(_types, forms)
            ):
                raise ValueError(f"Could not find matching overload for {self._name}.{name}{arguments}")
            return wrapped(getattr(self._real, name)(*arguments))

        return call

    def __setattr__(self, name, value):
        kind = _members(self._name, "properties").get(name)
        if kind is None or name in READ_ONLY:
            raise AttributeError(f"'{name}' does not exist on {self._name}, or is not writable")
        value = _CONVERSIONS.get(kind, lambda same: same)(value)
        if name == "visible" and value and self._real.parent() is None:
            faults.append(f"A {self._name} with no parent was shown, and flashed up as a window")
        if self._is_native(name):
            assert self._real.setProperty(name, value), name
        else:
            setattr(self._real, name, value)

    def _signal(self, signature):
        if signature in _members(self._name, "signals"):
            return getattr(self._real, signature.split("(")[0])
        faults.append(f"{self._name} has no signal {signature}")
        return None

    def connect(self, signature, slot):
        if not (signal := self._signal(signature)):
            return False
        parameters = inspect.signature(slot).parameters.values()
        taken = 99 if any(p.kind is p.VAR_POSITIONAL for p in parameters) else len(parameters)

        def deliver(*arguments):
            try:
                slot(*arguments[: min(taken, len(_types(signature)))])
            except Exception:
                faults.append(traceback.format_exc())

        signal.connect(deliver)
        self._real._connections.append((signature, slot, deliver))
        return True

    def disconnect(self, signature, slot):
        signal = self._signal(signature)
        for connection in self._real._connections:
            if connection[:2] == (signature, slot):
                self._real._connections.remove(connection)
                return signal.disconnect(connection[2])
        return False


class WrappedClass:
    def __init__(self, kind):
        self._kind = kind

    def __call__(self, *arguments):
        return Wrapped(self._kind.__name__, self._kind(*map(real, arguments)))

    def __getattr__(self, name):
        if name not in CLASSES[self._kind.__name__]["enums"]:
            raise AttributeError(f"{self._kind.__name__} has no attribute named '{name}'")
        return getattr(self._kind, name)
