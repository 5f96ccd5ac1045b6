"""The cycle's steps."""

from apexflow.loop import cycle as layers
from apexflow.tasks.step import step

pin_traces = step("pin-traces", "pin traces")(layers.pin_traces)
mine_rules = step("l1-harness", "L1 rules")(layers.mine_rules)
distil_principles = step("l2-principles", "L2 principles")(layers.distil_principles)
choose_examples = step("l2-examples", "L2 examples")(layers.choose_examples)
evolve_graph = step("l3-topology", "L3 topology")(layers.evolve_graph)
assemble = step("assemble", "assemble")(layers.assemble)
