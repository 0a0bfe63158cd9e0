"""S3, where parts go up side by side and a write can be conditional."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from tensorfmt.storage.failures import http_answer, retry
from tensorfmt.storage.store import PartUpload, Store, Upload


class S3Store(Store):
    def _checksum(self, info: dict[str, Any]) -> str:
        tag = info.get("ETag", "").strip('"')
        return tag and f"etag:{info['size']}:{tag}"

    def upload(self, url: str, scratch: str | None) -> Upload:
        return _MultipartUpload(self, url)

    def update(self, url: str, change: Callable[[bytes | None], bytes | None], lock: str) -> None:
        while True:
            try:
                condition = {"IfMatch": retry(self.fs.info, url)["ETag"]}
                current = self.read(url)
            except FileNotFoundError:
                condition, current = {"IfNoneMatch": "*"}, None
            if (new := change(current)) is None:
                return
            try:
                retry(self.fs.pipe_file, url, new, **condition)
                return
            except OSError as failure:
                status = http_answer(failure)[0]
                if status == 501:  # a compatible server without conditional writes
                    super().update(url, change, lock)
                    return
                if status not in (409, 412) and not isinstance(failure, FileExistsError):
                    raise


class _MultipartUpload(PartUpload):
    threads = 3

    def _call(self, method: str, **options: Any) -> Any:
        bucket, key, _ = self.fs.split_path(self.url)
        return self.fs.call_s3(method, Bucket=bucket, Key=key, **options)

    def _begin(self) -> None:
        self._id = retry(self._call, "create_multipart_upload")["UploadId"]

    def _send(self, number: int, part: bytes) -> Any:
        place = {"UploadId": self._id, "PartNumber": number + 1}
        answer = retry(self._call, "upload_part", Body=part, **place)
        return {"PartNumber": number + 1, "ETag": answer["ETag"]}

    def _finish(self, receipts: list[Any]) -> None:
        parts = {"Parts": receipts}
        retry(self._call, "complete_multipart_upload", UploadId=self._id, MultipartUpload=parts)

    def _cancel(self) -> None:
        with suppress(Exception):  # the failure that led here is the one to report
            self._call("abort_multipart_upload", UploadId=self._id)
