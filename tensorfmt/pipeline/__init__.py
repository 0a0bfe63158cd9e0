"""The stages of a build and of a conversion job. They know no scheduler."""
