"""S3 and the servers that imitate it."""

from contextlib import suppress
from typing import Any

from tensorfmt.storage import s3_small
from tensorfmt.storage.buckets import WRITE_ID, Bucket, Revision
from tensorfmt.storage.failures import http_answer, retry
from tensorfmt.storage.store import SMALL_BYTES, File, Info
from tensorfmt.storage.uploads import PartUpload, Upload


def _call(fs: Any, method: str, url: str, **options: Any) -> Any:
    bucket, key, _ = fs.split_path(url)
    return fs.call_s3(method, Bucket=bucket, Key=key, **options)


class S3Store(Bucket):
    def describe(self, url: str, info: Info) -> File:
        tag = info.get("ETag", "").strip('"')
        return super().describe(url, info)._replace(checksum=tag and f"etag:{info['size']}:{tag}")

    def stat(self, url: str) -> File:
        try:
            return super().stat(url)
        except OSError as failure:
            if http_answer(failure).code in ("400", "403"):
                self.read(url, 0, 1)  # the answer to HEAD has no body, so GET must tell why
            raise

    def read_small(self, url: str) -> bytes:
        return s3_small.get(self.fs, url) or self.read(url)

    def upload(self, url: str, scratch: str | None, durable: bool = True) -> Upload:
        return _MultipartUpload(self.fs, url)

    def _revision(self, url: str) -> Revision:
        try:
            head = retry(_call, self.fs, "head_object", url)
        except FileNotFoundError:
            return Revision("", "")
        metadata = {key.lower(): value for key, value in head.get("Metadata", {}).items()}
        return Revision(head["ETag"], metadata.get(WRITE_ID, ""))

    def _write_if(self, url: str, content: bytes, tag: str, write_id: str, attempt: int) -> bool:
        spelled = tag.strip('"') if attempt % 2 else tag  # Ceph and Spaces want it without quotes
        condition = {"IfMatch": spelled} if tag else {"IfNoneMatch": "*"}
        try:
            retry(self.fs.pipe_file, url, content, Metadata={WRITE_ID: write_id}, **condition)
        except OSError as failure:
            answer = http_answer(failure)
            if answer.status in (409, 412) or answer.code == "NoSuchKey":
                return False
            if answer.status != 501:
                raise
            retry(self.fs.pipe_file, url, content)  # this server has no conditional writes
        return True


class _MultipartUpload(PartUpload):
    threads = 3

    def _put(self, content: bytes) -> Any:
        tag = len(content) <= SMALL_BYTES and s3_small.put(self.fs, self.url, content)
        return {"ETag": tag} if tag else super()._put(content)

    def _begin(self) -> None:
        self._id = retry(_call, self.fs, "create_multipart_upload", self.url)["UploadId"]

    def _send(self, number: int, part: bytes) -> Any:
        place = {"UploadId": self._id, "PartNumber": number + 1}
        answer = retry(_call, self.fs, "upload_part", self.url, Body=part, **place)
        return {"PartNumber": number + 1, "ETag": answer["ETag"]}

    def _finish(self, receipts: list[Any]) -> None:
        parts = {"UploadId": self._id, "MultipartUpload": {"Parts": receipts}}
        retry(_call, self.fs, "complete_multipart_upload", self.url, **parts)

    def _cancel(self) -> None:
        with suppress(Exception):  # the failure that led here is the one to report
            _call(self.fs, "abort_multipart_upload", self.url, UploadId=self._id)
