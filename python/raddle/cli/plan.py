"""``raddle plan``: where workers would go."""

from collections.abc import Sequence

from raddle.base.units import describe_bytes
from raddle.cli import output, pictures
from raddle.cli.options import Workload, add_workload, command_parser
from raddle.display.shares import bytes_lines, count_by_node, data_by_node, share_lines
from raddle.model.cluster import Cluster
from raddle.placement import Plan, place

_DESCRIPTION = """\
Show where workers would go, how near their blocks they would be, and why any
would not fit. Nothing is started. Workers that do not fit are not an error."""

_EXAMPLES = """\
raddle plan --nodes nodes.csv --near fsck.txt -n 8 --cores 4 --memory 8g
raddle plan --on yarn -n 200 --where os=rhel9 --max-per-node 2
hdfs fsck /data -files -blocks -racks | raddle plan --near - -n 20 --json"""


def main(argv: Sequence[str]) -> int:
    """Plan, and print the plan."""
    parser = command_parser("plan", _DESCRIPTION, _EXAMPLES, "raddle plan -n N [OPTIONS]")
    parser.add_argument("--json", action="store_true", help="print the plan as one JSON object")
    pictures.add_option(parser, "the racks and nodes, with the data and the workers")
    add_workload(parser)
    options = parser.parse_args(argv)
    pictures.check(options.plot)
    work = Workload.of(options)

    plan = place(
        _cluster(work), work.count, size=work.size, near=work.near, where=work.where, exclude=work.exclude
    )
    if options.json:
        output.as_json(plan.to_dict())
    else:
        _show(plan)
        if work.on == "local" and work.nodes is None:
            output.note("these nodes are made up, with room for any worker; --nodes or --on gives real ones")
    pictures.save(options.plot, "placement", plan)
    return 0


def _cluster(work: Workload) -> Cluster:
    if isinstance(work.on, dict):
        sites = {name: Cluster.from_yarn(folder, queue=work.queue) for name, folder in work.on.items()}
        return Cluster._federated(sites)
    return work.local_cluster() if work.on == "local" else Cluster.from_yarn(work.on, queue=work.queue)


def _show(plan: Plan) -> None:
    nodes = plan.cluster.nodes
    workers = count_by_node(plan, plan.node_of)
    used = [node for node, count in enumerate(workers) if count]
    columns: dict[str, list[str] | list[int]] = {"host": [nodes[n].host for n in used]}
    if any(node.site for node in nodes):
        columns["site"] = [nodes[n].site for n in used]
    columns |= {"rack": [nodes[n].rack for n in used], "workers": [workers[n] for n in used]}
    if plan.blocks is not None:
        columns |= {name: [amounts[n] for n in used] for name, amounts in data_by_node(plan).items()}
    output.table(list(columns), list(zip(*columns.values(), strict=True)))

    output.line(str(plan.explain()))
    for line in share_lines(plan):
        output.line(line)
    if plan.blocks is not None and (plan.blocks.hosts or not plan.blocks):
        for line in [output.locality(plan._locality), *bytes_lines(plan._locality)]:
            output.line(line)
        if plan.bytes and plan.node_local_bytes != plan.bytes:
            most = describe_bytes(plan.node_local_bytes_bound or 0)
            output.line(f"no plan has more than {most} node-local")
        elif not plan.bytes and plan.node_local < len(plan.blocks):
            output.line(f"no plan has more than {plan.node_local_bound:,} node-local")
