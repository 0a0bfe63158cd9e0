"""The stages of a build, as plain functions that Prefect tasks call."""
