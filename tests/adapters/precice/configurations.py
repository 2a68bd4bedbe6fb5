"""preCICE configurations for the integrator. Time windows are 0.1 long."""

_HEAD = """<?xml version="1.0"?>
<precice-configuration>
  <log><sink filter="%Severity% > info" /></log>
  <profiling mode="off" />
  <data:scalar name="U" /><data:scalar name="Y" /><data:scalar name="Z" />
  <data:vector name="V" /><data:vector name="W" />
  <mesh name="A-Mesh" dimensions="2">{uses}</mesh>
  <mesh name="B-Mesh" dimensions="2">{uses}</mesh>
  <mesh name="Own-Mesh" dimensions="2">{uses}</mesh>
""".format(uses="".join(f'<use-data name="{name}" />' for name in "UYZVW"))


def _data(verb, names, mesh):
    return "".join(f'<{verb}-data name="{name}" mesh="{mesh}" />' for name in names)


def _exchange(names, mesh, source, target, initial=True):
    return "".join(
        f'<exchange data="{name}" mesh="{mesh}" from="{source}" to="{target}" '
        f'initialize="{int(initial)}" />'
        for name in names
    )


def _scheme(kind, members, body, end):
    if kind == "multi":
        head = "".join(
            f'<participant name="{name}" control="{int(name == members[0])}" />' for name in members
        )
    else:
        head = '<participants first="{}" second="{}" />'.format(*members)
    if "explicit" not in kind:
        body += '<min-iterations value="4" /><max-iterations value="5" />'
        body += '<absolute-convergence-measure data="Y" mesh="A-Mesh" limit="1e-12" />'
    times = f'<max-time value="{end}" /><time-window-size value="0.1" />'
    return f"<coupling-scheme:{kind}>{head}{times}{body}</coupling-scheme:{kind}>"


def pair(kind="serial-explicit", order=("Control", "A"), end=1000, vectors=False, link=""):
    """The controller has direct access to A's mesh. It writes U and V, and reads Y and W."""
    inputs, outputs = ("UV", "YW") if vectors else ("U", "Y")
    exchanges = _exchange(inputs, "A-Mesh", "Control", "A", initial=False)
    exchanges += _exchange(outputs, "A-Mesh", "A", "Control")
    return f"""{_HEAD}
    <participant name="A">
      <provide-mesh name="A-Mesh" />
      {_data("read", inputs, "A-Mesh")}{_data("write", outputs, "A-Mesh")}
    </participant>
    <participant name="Control">
      <receive-mesh name="A-Mesh" from="A" api-access="true" />
      {_data("write", inputs, "A-Mesh")}{_data("read", outputs, "A-Mesh")}
    </participant>
    <m2n:sockets acceptor="A" connector="Control" {link} />
    {_scheme(kind, order, exchanges, end)}
    </precice-configuration>"""


def chain(implicit):
    """U, on the controller's own mesh, drives A; A's Y drives B; the controller reads B's Z."""
    u = _exchange("U", "Own-Mesh", "Control", "A")
    y = _exchange("Y", "A-Mesh", "A", "B")
    z = _exchange("Z", "B-Mesh", "B", "Control")
    if implicit:
        schemes = _scheme("multi", ("A", "B", "Control"), u + y + z, 1000)
    else:
        links = {("Control", "A"): u, ("A", "B"): y, ("Control", "B"): z}
        schemes = "".join(_scheme("parallel-explicit", *link, 1000) for link in links.items())

    def mapping(source, target):
        return (
            f'<mapping:nearest-neighbor direction="read" from="{source}" to="{target}" '
            'constraint="consistent" />'
        )

    return f"""{_HEAD}
    <participant name="A">
      <provide-mesh name="A-Mesh" /><receive-mesh name="Own-Mesh" from="Control" />
      {mapping("Own-Mesh", "A-Mesh")}{_data("read", "U", "A-Mesh")}{_data("write", "Y", "A-Mesh")}
    </participant>
    <participant name="B">
      <provide-mesh name="B-Mesh" /><receive-mesh name="A-Mesh" from="A" />
      {mapping("A-Mesh", "B-Mesh")}{_data("read", "Y", "B-Mesh")}{_data("write", "Z", "B-Mesh")}
    </participant>
    <participant name="Control">
      <provide-mesh name="Own-Mesh" /><receive-mesh name="B-Mesh" from="B" />
      {mapping("B-Mesh", "Own-Mesh")}
      {_data("write", "U", "Own-Mesh")}{_data("read", "Z", "Own-Mesh")}
    </participant>
    <m2n:sockets acceptor="A" connector="Control" />
    <m2n:sockets acceptor="A" connector="B" />
    <m2n:sockets acceptor="B" connector="Control" />
    {schemes}
    </precice-configuration>"""
