# For a Prefect server of your own, from this checkout. docs/guides/prefect.md has the details.
#   prefect work-pool create apexflow --type process
#   APEXFLOW_WORKSPACE=/path/to/workspace prefect deploy --all
#   prefect worker start --pool apexflow
# For a file that also holds a workspace's schedules: apexflow serve --yaml
name: apexflow
pull: []

definitions:
  shared: &shared
    parameters:
      workspace: "{{ $APEXFLOW_WORKSPACE }}"
    work_pool:
      name: apexflow
      job_variables:
        working_dir: "{{ $APEXFLOW_WORKSPACE }}"
    schedules: []

deployments:
  - {<<: *shared, name: ingest, entrypoint: apexflow.flows.ingest.ingest}
  - {<<: *shared, name: cycle, entrypoint: apexflow.flows.cycle.cycle}
  - {<<: *shared, name: tick, entrypoint: apexflow.flows.tick.tick}
  - {<<: *shared, name: improve, entrypoint: apexflow.flows.tick.improve}
  - {<<: *shared, name: recursive, entrypoint: apexflow.flows.recursive.recursive}
  - {<<: *shared, name: exam, entrypoint: apexflow.flows.tick.exam}
  - {<<: *shared, name: approve, entrypoint: apexflow.flows.releases.approve}
  - {<<: *shared, name: rollback, entrypoint: apexflow.flows.releases.rollback}
  - {<<: *shared, name: artifacts, entrypoint: apexflow.flows.artifacts.artifacts}
