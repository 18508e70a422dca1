"""``raddle plan``: where workers would go."""

from collections.abc import Sequence

from raddle.cli import output, pictures
from raddle.cli.options import Workload, add_workload, command_parser
from raddle.display.tables import count_by_node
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
    workers, blocks = count_by_node(plan, plan.node_of), count_by_node(plan, plan.node_of[plan.worker_of])
    used = [node for node, count in enumerate(workers) if count]
    columns: dict[str, list[str] | list[int]] = {"host": [nodes[n].host for n in used]}
    if any(node.site for node in nodes):
        columns["site"] = [nodes[n].site for n in used]
    columns |= {"rack": [nodes[n].rack for n in used], "workers": [workers[n] for n in used]}
    if plan.blocks is not None:
        columns["blocks"] = [blocks[n] for n in used]
    output.table(list(columns), list(zip(*columns.values(), strict=True)))

    output.line(str(plan.explain()))
    if plan.blocks is not None and (plan.blocks.hosts or not plan.blocks):
        output.line(
            output.locality(len(plan.blocks), plan.node_local, plan.rack_local, plan.unmatched_blocks)
        )
        if plan.node_local < len(plan.blocks):
            output.line(f"no plan has more than {plan.node_local_bound:,} node-local")
