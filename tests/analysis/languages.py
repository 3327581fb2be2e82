"""Runs exported code. A job is (policy, otherwise, [(function name, point), ...]), and None is a refusal."""

import json
import math
import os
import shutil
import subprocess

import numpy as np
import pytest

from mdp_sr import export
from mdp_sr.exporters import go, javascript, python
from mdp_sr.forms.statements import Result

_NODE = """
const call = (f, point) => { try { return f(point, () => 0); } catch (e) {
    if (e instanceof RangeError) return null; throw e; } };
const plain = (key, value) => Number.isNaN(value) ? "NaN" : value;
"""
_GO = """
func show(parts ...any) {
    if last := parts[len(parts)-1]; len(parts) > 1 && last != nil { println("null"); return }
    switch first := parts[0].(type) {
    case bool: println(first)
    case int: println(first)
    case int64: println(first)
    case float64: println(text(first))
    case []float64:
        print("[")
        for k, value := range first { if k > 0 { print(",") }; print(text(value)) }
        println("]")
    case string:
        if len(parts) == 2 { println(strconv.Quote(first)) } else {
            println("[", strconv.Quote(first), ",", parts[1].(int64), "]") }
    }
}
func text(value float64) string { return strconv.FormatFloat(value, 'e', -1, 64) }
"""


def _run(program, *arguments, folder):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    environment = os.environ | {"CGO_ENABLED": "0", "GOTOOLCHAIN": "local"}
    done = subprocess.run([program, *arguments], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line.replace('"NaN"', "NaN")) for line in (done.stdout + done.stderr).splitlines()]


def _functions(printer, policy, otherwise):
    """By name: the function, and what the file calls it. Of two with one name, the decision."""
    file = printer(policy, otherwise)
    return {function.name: (function, word) for function, word in zip(file.parts, file.words, strict=True)}


def in_python(jobs, folder):
    found = []
    for policy, otherwise, calls in jobs:
        exec(export(policy, "python", otherwise=otherwise), module := {})
        functions = _functions(python.Module, policy, otherwise)
        for name, point in calls:
            try:
                found.append(json.loads(json.dumps(module[functions[name][1]](**point))))
            except ValueError:
                found.append(None)
    return found


def in_javascript(jobs, folder):
    lines = [_NODE]
    for k, (policy, otherwise, calls) in enumerate(jobs):
        export(policy, "javascript", out=folder / f"rule{k}.mjs", otherwise=otherwise)
        functions = _functions(javascript.Module, policy, otherwise)
        lines.append(f'import * as rule{k} from "./rule{k}.mjs";')
        for name, point in calls:
            value = f"call(rule{k}.{functions[name][1]}, {json.dumps(point)})"
            lines.append(f"console.log(JSON.stringify({value}, plain));")
    (folder / "main.mjs").write_text("\n".join(lines))
    return _run("node", "main.mjs", folder=folder)


def in_go(jobs, folder):
    """An action with no argument has 0 for it, and a task's action is its position or a list."""
    imports, lines = [], []
    for k, (policy, otherwise, calls) in enumerate(jobs):
        export(policy, "go", out=folder / f"rule{k}" / "rule.go", otherwise=otherwise)
        functions = _functions(go.File, policy, otherwise)
        imports.append(f'import rule{k} "rules/rule{k}"')
        for name, point in calls:
            function, word = functions[name]
            count = max(map(np.size, point.values()), default=1)
            arguments = [str(count)] * function.over_queues
            for item in function.inputs:
                given = np.broadcast_to(np.array(point.get(item.name, item.default), object), count)
                texts = [_in_go(item.modes.index(v) if isinstance(v, str) else v) for v in given]
                arguments.append(f"[]float64{{{', '.join(texts)}}}" if item.each else texts[0])
            arguments += ["0"] * (function.result is Result.POSITION)
            lines.append(f"show(rule{k}.{word}({', '.join(arguments)}))")
    head = ["package main", 'import ("math"; "strconv")', *imports, "var _ = math.Pi", _GO]
    (folder / "main.go").write_text("\n".join([*head, "func main() {", *lines, "}"]))
    (folder / "go.mod").write_text("module rules\ngo 1.18\n")
    assert not _run("go", "vet", "./...", folder=folder)
    return _run("go", "run", "-gcflags=rules=-N -l", ".", folder=folder)


def _in_go(value):
    return repr(float(value)) if math.isfinite(value) else "math.NaN()"
