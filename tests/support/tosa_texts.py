"""TOSA with control flow and with variables, and a way to write a small function around any op."""

import re
from pathlib import Path

REPORTED = Path(__file__).parents[1] / "reported_mlir"


def spelled_out(text):
    """With `<2xf32>` for `tensor<2xf32>` wherever a space or a bracket stands before it."""
    return re.sub(r"(?<=[ (])<((?:[\d?*]+x)*(?:[\w.!]+))>", r"tensor<\1>", text)


def changed(text, *changes):
    for old, new in zip(changes[::2], changes[1::2]):
        assert spelled_out(old) in text, old
        text = text.replace(spelled_out(old), spelled_out(new))
    return text


def const(name, contents, type_):
    return spelled_out(f'%{name} = "tosa.const"() <{{values = dense<{contents}> : <{type_}>}}> : () -> <{type_}>')


def shape(name, *numbers):
    dense = f"dense<{list(numbers)}> : tensor<{len(numbers)}xindex>"
    return f'%{name} = "tosa.const_shape"() <{{values = {dense}}}> : () -> !tosa.shape<{len(numbers)}>'


def function(kind, operands, result, attrs=""):
    """A function of one op. An operand is the type of an argument, or a line from `const` or `shape`."""
    arguments, lines, names, types = [], [], [], []
    for index, operand in enumerate(operands):
        if operand.startswith("%"):
            lines.append(operand)
            names.append(operand.split()[0])
            types.append(operand.split()[-1])
        else:
            names.append(f"%x{index}")
            types.append(f"tensor<{operand}>")
            arguments.append(f"{names[-1]}: {types[-1]}")
    op = f'%y = "tosa.{kind}"({", ".join(names)}) {{{attrs}}} : ({", ".join(types)}) -> tensor<{result}>'
    head = f"func.func @main({', '.join(arguments)}) -> tensor<{result}> {{"
    return "\n".join([head, *dict.fromkeys(lines), op, f"return %y : tensor<{result}>", "}\n"])


BRANCH = spelled_out("""func.func @main(%flag: <i1>, %x: <3xf32>) -> <3xf32> {
  %0 = "tosa.cond_if"(%flag, %x) ({
  ^bb0(%a: <3xf32>):
    %1 = tosa.abs %a : (<3xf32>) -> <3xf32>
    "tosa.yield"(%1) : (<3xf32>) -> ()
  }, {
  ^bb0(%b: <3xf32>):
    %2 = tosa.add %b, %b : (<3xf32>, <3xf32>) -> <3xf32>
    "tosa.yield"(%2) : (<3xf32>) -> ()
  }) : (<i1>, <3xf32>) -> <3xf32>
  return %0 : <3xf32>
}
""")
CAPTURING_BRANCH = spelled_out("""func.func @main(%flag: <i1>, %x: <3xf32>) -> <3xf32> {
  %0 = tosa.cond_if %flag -> (<3xf32>) {
    %1 = tosa.abs %x : (<3xf32>) -> <3xf32>
    tosa.yield %1 : <3xf32>
  }
  else {
    %2 = tosa.add %x, %x : (<3xf32>, <3xf32>) -> <3xf32>
    tosa.yield %2 : <3xf32>
  }
  return %0 : <3xf32>
}
""")
LOOP = spelled_out(f"""func.func @main(%count: <i32>, %x: <3xf32>) -> <3xf32> {{
  %0:2 = tosa.while_loop (%n = %count, %a = %x) : (<i32>, <3xf32>) -> (<i32>, <3xf32>) {{
    {const("zero", 0, "i32")}
    %more = tosa.greater %n, %zero : (<i32>, <i32>) -> <i1>
    tosa.yield %more : <i1>
  }} do {{
  ^bb0(%m: <i32>, %b: <3xf32>):
    {const("one", 1, "i32")}
    %fewer = tosa.sub %m, %one : (<i32>, <i32>) -> <i32>
    %next = tosa.add %b, %b : (<3xf32>, <3xf32>) -> <3xf32>
    tosa.yield %fewer, %next : <i32>, <3xf32>
  }}
  return %0#1 : <3xf32>
}}
""")
CAPTURING_LOOP = changed(LOOP, "tosa.add %b, %b", "tosa.add %b, %x")
NESTED = changed(
    LOOP,
    "%next = tosa.add %b, %b : (<3xf32>, <3xf32>) -> <3xf32>",
    """%early = tosa.greater %m, %one : (<i32>, <i32>) -> <i1>
    %next = tosa.cond_if %early (%c = %b) : <i1> (<3xf32>) -> <3xf32> {
      %3 = tosa.add %c, %x : (<3xf32>, <3xf32>) -> <3xf32>
      tosa.yield %3 : <3xf32>
    } else {
      %4 = tosa.abs %c : (<3xf32>) -> <3xf32>
      tosa.yield %4 : <3xf32>
    }""",
)
LEGAL = {
    "branch": BRANCH,
    "capturing branch": CAPTURING_BRANCH,
    "loop": LOOP,
    "capturing loop": CAPTURING_LOOP,
    "nested": NESTED,
}

STATEFUL = spelled_out("""module {
  tosa.variable @total = dense<0.0> : <3xf32>
  func.func @main(%x: <3xf32>) -> <3xf32> {
    %0 = tosa.variable_read @total : <3xf32>
    %1 = tosa.add %0, %x : (<3xf32>, <3xf32>) -> <3xf32>
    tosa.variable_write @total, %1 : <3xf32>
    return %1 : <3xf32>
  }
}
""")
