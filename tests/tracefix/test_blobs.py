from tracefix.blobs import Slot
from tracefix.blobs.folder import FolderBlobs
from tracefix.dossier import Text


def test_the_first_write_wins_even_against_one_that_began_earlier(tmp_path):
    slot = Slot(FolderBlobs(tmp_path), "a/b.json", Text)

    def slow():
        slot.once(lambda: Text(text="quick"))
        return Text(text="slow")

    assert slot.get() is None
    assert slot.once(slow).text == "quick"
    assert [file.name for file in (tmp_path / "a").iterdir()] == ["b.json"]


def test_a_prefix_is_listed_and_deleted_without_its_neighbours(tmp_path):
    blobs = FolderBlobs(tmp_path)
    for key in ("a/1/x", "a/1/deep/y", "a/10/x"):
        blobs.create(key, b"")

    assert list(blobs.keys("a/1/")) == ["a/1/deep/y", "a/1/x"]
    blobs.delete("a/1/")
    blobs.delete("a/1/")
    assert list(blobs.keys("a/")) == ["a/10/x"]
    assert list(blobs.keys("b/")) == []
