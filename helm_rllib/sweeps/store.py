"""A sweep's `--out`: a folder, or a URI that pyarrow supports. Only the driver's node has to reach it."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator
from urllib.parse import unquote, urlsplit

from pyarrow import fs

from helm_rllib.errors import RunError, UserError
from helm_rllib.storage.files import PARTIAL_SUFFIX, lasting_path, without_credentials, write_atomically, writing
from helm_rllib.storage.run_folder import LOCK_FILE, locked

_HEARTBEAT_SECONDS = 2.0


class Store:
    """Files by relative name, with forward slashes."""

    def __init__(self, location: str) -> None:
        if location.startswith("file://"):
            location = unquote(urlsplit(location).path)
        self.folder = None if "://" in location else lasting_path(location)
        self.location = location if self.folder is None else str(self.folder)
        try:
            self._fs, root = (fs.LocalFileSystem(), self.location) if self.folder else fs.FileSystem.from_uri(location)
        except (ValueError, OSError, NotImplementedError) as error:
            raise UserError(
                f"cannot use {self}: {without_credentials(str(error))}; give a folder or a URI such as s3://bucket/name"
            ) from None
        self._root = root.rstrip("/")

    def __str__(self) -> str:
        return without_credentials(self.location)

    def names(self, prefix: str = "") -> list[str]:
        selector = fs.FileSelector(f"{self._root}/{prefix}".rstrip("/"), allow_not_found=True, recursive=True)
        with self._reading():
            files = [info for info in self._fs.get_file_info(selector) if info.is_file]
        kept = (info for info in files if info.base_name != LOCK_FILE and not info.base_name.endswith(PARTIAL_SUFFIX))
        return sorted(info.path.removeprefix(f"{self._root}/") for info in kept)

    def read(self, name: str) -> bytes | None:
        absent = contextlib.suppress(FileNotFoundError, NotADirectoryError)
        with self._reading(), absent, self._fs.open_input_file(f"{self._root}/{name}") as file:
            return bytes(file.read())
        return None

    def write(self, name: str, content: bytes) -> None:
        """Whole or not at all: by a rename in a folder, and by nature in an object store."""
        with writing(f"{name} in {self}"):
            if self.folder:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                write_atomically(self.folder / name, content)
            else:
                with self._fs.open_output_stream(f"{self._root}/{name}", compression=None) as file:
                    file.write(content)

    def delete(self, name: str) -> None:
        with writing(f"{name} in {self}"), contextlib.suppress(FileNotFoundError):
            self._fs.delete_file(f"{self._root}/{name}")

    def sole_writer(self) -> contextlib.AbstractContextManager[None]:
        return locked(self.folder) if self.folder else self._heartbeat()

    @contextlib.contextmanager
    def _heartbeat(self) -> Iterator[None]:
        """An object store has no locks, so the writer keeps changing a file; a dead writer's stands still."""
        if (before := self.read(LOCK_FILE)) is not None:
            time.sleep(4 * _HEARTBEAT_SECONDS)
            if self.read(LOCK_FILE) not in (before, None):
                raise UserError(f"another process is writing {self}; wait for it to end, or stop it")
        try:
            self.write(LOCK_FILE, uuid.uuid4().bytes)
        except RunError as error:
            raise UserError(f"cannot write to {self}: {error.__cause__}; check the address and credentials") from None
        over = threading.Event()

        def beat() -> None:
            while not over.wait(_HEARTBEAT_SECONDS):
                with contextlib.suppress(RunError):  # a trial's own writes report an outage
                    self.write(LOCK_FILE, uuid.uuid4().bytes)

        (thread := threading.Thread(target=beat, daemon=True)).start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            with contextlib.suppress(RunError):
                self.delete(LOCK_FILE)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise UserError(f"cannot read {self}: {error}; check the address and credentials") from None
