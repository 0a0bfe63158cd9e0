# Edit the locations, then:  prefect --no-prompt deploy --all --prefect-file deployments/prefect.yaml
# Workers run the installed package, so there is no code to pull.
name: tensorfmt
pull: []

definitions:
  work_pool: &pool
    name: tensorfmt

deployments:
  - name: nightly
    description: Builds and publishes the dataset. Only what changed is done again.
    entrypoint: tensorfmt.flows.build.build_dataset
    parameters:
      spec: s3://my-bucket/specs/dataset.toml
      timezone: UTC # in which {date} is counted; keep it equal to the schedule's
      workers: null # one for each core that the container may use
    schedules: [{ cron: "0 2 * * *", timezone: UTC, slug: nightly }]
    concurrency_limit: { limit: 1, collision_strategy: ENQUEUE }
    work_pool: *pool

  - name: cloud-conversion
    description: Converts the day's new dumps to RecordIO.
    entrypoint: tensorfmt.flows.convert.convert_files
    parameters:
      source: s3://my-bucket/dumps/{date}/*.csv
      source_format: rml-csv
      target: gs://my-bucket/records/{date}
      target_format: recordio
      days: 2 # yesterday too, for what arrived after its last run
    schedules: [{ cron: "30 * * * *", timezone: UTC, slug: hourly }]
    concurrency_limit: { limit: 1, collision_strategy: ENQUEUE }
    work_pool: *pool

  - name: weekly-audit
    description: Reads the current version back, and fails on damage.
    entrypoint: tensorfmt.flows.validate.validate_dataset
    parameters:
      dataset: s3://my-bucket/datasets/main
    schedules: [{ cron: "0 6 * * 0", timezone: UTC, slug: weekly }]
    concurrency_limit: { limit: 1, collision_strategy: CANCEL_NEW }
    work_pool: *pool
