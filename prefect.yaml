# `APEXFLOW_WORKSPACE=/path/to/workspace prefect deploy --all`, with a process pool named apexflow.
name: apexflow
pull: []

definitions:
  shared: &shared
    work_pool:
      name: apexflow
    parameters:
      workspace: "{{ $APEXFLOW_WORKSPACE }}"

deployments:
  - {<<: *shared, name: ingest, entrypoint: apexflow.flows.ingest.ingest}
  - {<<: *shared, name: cycle, entrypoint: apexflow.flows.cycle.cycle}
  - {<<: *shared, name: tick, entrypoint: apexflow.flows.tick.tick}
  - {<<: *shared, name: improve, entrypoint: apexflow.flows.tick.improve}
  - {<<: *shared, name: exam, entrypoint: apexflow.flows.tick.exam}
  - {<<: *shared, name: approve, entrypoint: apexflow.flows.releases.approve}
  - {<<: *shared, name: rollback, entrypoint: apexflow.flows.releases.rollback}
