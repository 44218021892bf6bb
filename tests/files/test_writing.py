import os
import stat

import pytest

from medvqa import MedVQAError
from medvqa.files.writing import replacing, write_file

posix = pytest.mark.skipif(os.name == "nt", reason="about POSIX permissions and links")


@pytest.fixture
def old(tmp_path):
    (tmp_path / "old.csv").write_text("old")
    return tmp_path / "old.csv"


def test_a_new_file_is_like_any_other(old):
    new = old.parent / "folder" / "new.csv"
    write_file(new, "é", overwrite=False)
    assert new.read_bytes() == "é".encode() and new.stat().st_mode == old.stat().st_mode
    assert list(new.parent.iterdir()) == [new]


@pytest.mark.parametrize(("mode", "overwrite", "cause"), [(0o644, False, "already exists"), (0o444, True, "read-only")])
def test_a_file_is_not_replaced_against_its_owners_will(old, mode, overwrite, cause):
    old.chmod(mode)
    with pytest.raises(MedVQAError, match=cause):
        write_file(old, "new", overwrite=overwrite)
    assert old.read_text() == "old"


def test_a_file_that_appears_meanwhile_is_not_replaced(tmp_path):
    with pytest.raises(MedVQAError, match="already exists"), replacing(tmp_path / "a", overwrite=False):
        (tmp_path / "a").write_text("theirs")
    assert (tmp_path / "a").read_text() == "theirs"


def test_a_failure_leaves_the_old_file_and_no_draft(old):
    with pytest.raises(KeyboardInterrupt), replacing(old) as draft:
        draft.write_text("ha")
        raise KeyboardInterrupt
    assert old.read_text() == "old" and list(old.parent.iterdir()) == [old]


@posix
@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_the_mode_is_kept_throughout_and_a_link_stays_a_link(old, mode):
    old.chmod(mode)
    link = old.with_name("link.csv")
    link.symlink_to(old)
    with replacing(link) as draft:
        assert stat.S_IMODE(draft.stat().st_mode) == mode
        draft.unlink()
        draft.write_text("new")
    assert link.is_symlink() and old.read_text() == "new" and stat.S_IMODE(old.stat().st_mode) == mode
