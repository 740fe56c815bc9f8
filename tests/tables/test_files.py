"""A file is written whole or not at all."""

import errno
import os

import pytest

from pinnpoint.errors import PinnpointError
from pinnpoint.tables import write_atomically


def test_permissions_are_ordinary_when_new_and_kept_when_replaced(tmp_path):
    path, ordinary = tmp_path / "model", tmp_path / "ordinary"
    ordinary.write_bytes(b"")
    write_atomically(path, b"old")
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o600)
    write_atomically(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)


def test_a_full_disk_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = tmp_path / "model"
    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(PinnpointError, match="model: cannot be written: No space"):
        write_atomically(path, b"new")
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "model")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "model").read_bytes() == b"new"


def test_impossible_places_are_named(tmp_path):
    with pytest.raises(PinnpointError, match="folder does not exist"):
        write_atomically(tmp_path / "absent" / "model", b"")
    with pytest.raises(PinnpointError, match="cannot be written"):
        write_atomically(tmp_path, b"")
