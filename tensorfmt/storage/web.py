"""Web servers, and HDFS over HTTP."""

import time
from email.utils import parsedate_to_datetime

from tensorfmt.digests import digest_of
from tensorfmt.storage.failures import retry
from tensorfmt.storage.store import File, Info, Store
from tensorfmt.storage.uploads import RenamedUpload, Upload


class HttpStore(Store):
    def stat(self, url: str) -> File:
        info = self._info(url)
        if "ETag" not in info and "Last-Modified" in info:
            # The header counts whole seconds, so it would not show an edit within this one.
            age = time.time() - parsedate_to_datetime(info["Last-Modified"]).timestamp()
            if 0 <= age < 1:
                time.sleep(1.01 - age)
                info = self._info(url)
        file = self.describe(url, info)
        if info["size"] is None or file.fingerprint.endswith(":"):  # only the content can tell
            content = self.read(url)
            digest = digest_of(content)
            return File(url, len(content), digest, digest)
        return file

    def _info(self, url: str) -> Info:
        def ask() -> Info:
            try:
                return dict(self.fs.info(url))
            except FileNotFoundError as failure:  # fsspec's word for any failure
                cause = failure.__cause__
                raise cause if cause and getattr(cause, "status", 0) != 404 else failure from None

        return dict(retry(ask))


class WebHdfsStore(Store):
    def upload(self, url: str, scratch: str | None, durable: bool = True) -> Upload:
        return _HdfsUpload(self.fs, self.path(url))


class _HdfsUpload(RenamedUpload):
    def _rename(self) -> None:
        # A plain rename onto an existing file does nothing, and fsspec does not notice.
        place = {"path": self.url, "destination": self.target}
        self.fs._call("RENAME", method="put", renameoptions="OVERWRITE", **place)
