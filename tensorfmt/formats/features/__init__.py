"""Protobuf records of named features: TFRecord and SageMaker."""
