"""Google Cloud Storage."""

from tensorfmt.storage.buckets import WRITE_ID, Bucket, Revision
from tensorfmt.storage.failures import retry
from tensorfmt.storage.store import File, Info


class GcsStore(Bucket):
    def describe(self, url: str, info: Info) -> File:
        kind = next((key for key in ("md5Hash", "crc32c") if info.get(key)), None)
        file = super().describe(url, info)
        return file._replace(
            checksum=f"{kind}:{file.size}:{info[kind]}" if kind else "",
            gzip_encoded=(info.get("contentEncoding") or "").lower() == "gzip",
        )

    def _revision(self, url: str) -> Revision:
        try:
            info = retry(self.fs.info, url)
        except FileNotFoundError:
            return Revision("", "")
        return Revision(str(info["generation"]), (info.get("metadata") or {}).get(WRITE_ID, ""))

    def _write_if(self, url: str, content: bytes, tag: str, write_id: str, attempt: int) -> bool:
        from gcsfs.retry import GenerationMismatchError  # type: ignore[import-untyped]

        options = {"metadata": {WRITE_ID: write_id}, "if_generation_match": int(tag or 0)}
        try:
            retry(self.fs.pipe_file, url, content, **options)
        except (FileExistsError, GenerationMismatchError):
            return False
        return True
