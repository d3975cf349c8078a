"""Downloads, against a local server that misbehaves as real ones do."""

import hashlib
import io
import json
import logging
import random
import shutil
import tarfile
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from scipy.io import savemat

import awe_spec
from awe_spec.core.errors import DataError
from awe_spec.data.catalogue import archives, fetching
from awe_spec.data.catalogue.entries import Download, catalogue
from tests.support.data_root import SYNSETS

BIG = random.Random(0).randbytes(3 << 20)


def zipped(files: dict[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(files: dict[str, bytes | str]) -> bytes:
    """A string is the target of a link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                archive.addfile(member)
            else:
                member.size = len(content)
                archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def sha(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        _, trick, name = self.path.split("/")
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.starts.append(start)
        content = b"<!DOCTYPE html><p>Sign in" if trick == "page" else self.server.files[name][start:]
        self.send_response({"moved": 302, "gone": 404}.get(trick, 206 if start else 200))
        self.send_header("Location", f"/plain/{name}")
        self.send_header("Content-Length", str(len(content)))
        self.send_header("Content-Range", f"bytes {start}-{start + len(content) - 1}/{start + len(content)}")
        self.end_headers()
        self.wfile.write({"cut": content[: 1 << 21], "wrong": content[::-1]}.get(trick, content))

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch):
    """Replaces a catalogue entry's downloads with local ones. Each is (content, tricks, fields)."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.files, server.starts = {}, []
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def configure(name, *downloads):
        made = []
        for content, tricks, fields in downloads:
            server.files[fields["file"]] = content
            urls = [f"http://127.0.0.1:{server.server_port}/{trick}/{fields['file']}" for trick in tricks]
            made.append(Download(**{"checksum": sha(content)} | fields | {"urls": urls}))
        monkeypatch.setitem(catalogue(), name, catalogue()[name].model_copy(update={"downloads": made}))
        return server

    yield configure
    server.shutdown()
    server.server_close()


def real_fields(name, index):
    return catalogue()[name].downloads[index].model_dump(exclude={"checksum"})


SPLIT = b"{}", ["plain"], real_fields("dtd", 0)
IMAGES, IMAGE_FIELDS = tarred({"dtd/images/a/1.jpg": BIG, "dtd/other.pkl": b"x"}), real_fields("dtd", 1)


def test_mirrors_are_tried_in_turn(lab, serve, cli):
    serve("dtd", SPLIT, (IMAGES, ["gone", "page", "wrong", "moved"], IMAGE_FIELDS))
    status, printed = cli("data", "get", "dtd")
    assert status == 0
    assert all(
        reason in printed for reason in ("about 625.0 MB", "404", "a web page in place", "checksum is wrong")
    )
    assert (lab.root / "data/dtd/images/a/1.jpg").read_bytes() == BIG
    assert {path.name for path in (lab.root / "data/dtd").iterdir()} == {"images", catalogue()["dtd"].split}
    assert not (lab.root / "data/.downloads/dtd").exists()


def test_a_cut_connection_is_resumed_even_by_a_later_command(lab, serve, monkeypatch):
    monkeypatch.setattr(fetching, "_RETRIES", 0)
    server = serve("dtd", SPLIT, (IMAGES, ["cut"], IMAGE_FIELDS))
    with pytest.raises(DataError, match=r"awe-spec data get dtd --archive dtd-r1\.0\.1\.tar\.gz"):
        awe_spec.get_datasets(["dtd"])
    assert not (lab.root / "data/dtd/images").exists()
    awe_spec.get_datasets(["dtd"])
    assert server.starts[-1] >= 1 << 20
    assert (lab.root / "data/dtd/images/a/1.jpg").read_bytes() == BIG


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (zipped({"../../../../escaped": b"x", "images/1.jpg": b"x"}), "outside the folder"),
        (tarred({"images/../../../../../escaped": b"x"}), "outside the folder"),
        (tarred({"images": "../../../..", "images/escaped": b"x"}), "not a usable archive"),
        (zipped({"images/zeros": bytes(3 << 20)}), "over 20 times its size"),
        (zipped({"pictures/1.jpg": b"x"}), "it has no images"),
        (IMAGES[: 1 << 20], "not a usable archive"),
    ],
    ids=range(6),
)
def test_bad_archives_leave_nothing_behind(lab, serve, monkeypatch, content, message):
    monkeypatch.setattr(archives, "EXPANSION_ALLOWANCE", 1 << 20)
    serve("dtd", SPLIT, (content, ["plain"], IMAGE_FIELDS))
    with pytest.raises(DataError, match=message):
        awe_spec.get_datasets(["dtd"])
    assert not list(lab.root.parent.rglob("escaped")) and not (lab.root / "data/dtd/images").exists()


def test_a_missing_split_file_is_never_replaced_by_another(lab, serve):
    mirror = zipped({"dtd/images/a/1.jpg": b"x", f"dtd/{catalogue()['dtd'].split}": b'{"train": []}'})
    serve(
        "dtd", (SPLIT[0], ["gone"], SPLIT[2]), (mirror, ["plain"], real_fields("dtd", 2) | {"checksum": None})
    )
    with pytest.raises(
        DataError, match=r"lacks split_zhou_DescribableTextures\.json(.|\n)*not the published one"
    ):
        lab.run(lab.spec(["zero-shot"], datasets=["dtd"]))
    assert not list(lab.root.glob("data/dtd/*.json"))


def test_run_fetches_what_it_lacks_after_saying_how_large_it_is(lab, serve, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("awe_spec"), "propagate", True)
    images = {
        f"101_ObjectCategories/{path.relative_to(lab.root / 'birds/images')}": path.read_bytes()
        for path in lab.root.glob("birds/images/*/*")
    }
    nested = zipped(
        {
            "caltech-101/101_ObjectCategories.tar.gz": tarred(images),
            "__MACOSX/caltech-101/._101_ObjectCategories.tar.gz": b"x",
        }
    )
    serve(
        "caltech101",
        ((lab.root / "birds/split.json").read_bytes(), ["plain"], real_fields("caltech101", 0)),
        (nested, ["plain"], real_fields("caltech101", 1)),
    )
    with caplog.at_level(logging.INFO, "awe_spec"):
        (result,) = lab.run(lab.spec(["zero-shot"], datasets=["caltech101"])).results
    assert result.eval_images == 30
    assert "about 140.0 MB" in caplog.messages[0]


def test_what_needs_a_login_is_explained_before_anything_is_downloaded(lab, cli):
    status, printed = cli("run", lab.spec(["zero-shot"], datasets=["eurosat", "imagenet"]))
    assert status == 1
    assert "Log in at https://image-net.org" in printed
    assert (
        "--archive ILSVRC2012_img_train.tar --archive ILSVRC2012_devkit_t12.tar.gz --archive "
        "ILSVRC2012_img_val.tar" in printed
    )


def test_imagenet_from_the_users_archives(lab, serve):
    meta = io.BytesIO()
    savemat(
        meta,
        {
            "synsets": np.array(
                [(1, SYNSETS[1]), (2, SYNSETS[0])], dtype=[("ILSVRC2012_ID", object), ("WNID", object)]
            )
        },
    )
    contents = [
        tarred({f"{synset}.tar": tarred({f"{synset}_1.JPEG": b"train"}) for synset in SYNSETS[:2]}),
        tarred(
            {
                "ILSVRC2012_devkit_t12/data/meta.mat": meta.getvalue(),
                "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt": b"2\n1\n2\n",
            }
        ),
        tarred({f"ILSVRC2012_val_0000000{number}.JPEG": b"val" for number in (3, 1, 2)}),
    ]
    serve(
        "imagenet", *((content, [], real_fields("imagenet", index)) for index, content in enumerate(contents))
    )
    files = [lab.root / f"renamed {index}.tar" for index in range(4)]
    for file, content in zip(files, [*contents[::-1], b"half a download"], strict=True):
        file.write_bytes(content)
    with pytest.raises(DataError, match=r"renamed 3\.tar: its checksum is not"):
        awe_spec.get_datasets(["imagenet"], archives=files)
    awe_spec.get_datasets(["imagenet"], archives=files[:3])
    images = lab.root / "data/imagenet/images"
    assert sorted(path.name[-6] for path in images.glob(f"val/{SYNSETS[0]}/*")) == ["1", "3"]
    assert (images / f"train/{SYNSETS[1]}/{SYNSETS[1]}_1.JPEG").is_file()
    assert all(file.is_file() for file in files)


def test_catalogue_descriptions_are_fetched_once(lab, serve, stand_in_root, monkeypatch):
    sentences = json.dumps({name: ["Text."] for name in ("first kind", "second kind", "F/A-18")}).encode()
    server = serve("dtd", (sentences, ["plain"], {"file": "d.json", "provides": []}))
    entry = catalogue()["dtd"]
    monkeypatch.setitem(
        catalogue(), "dtd", entry.model_copy(update={"descriptions": entry.downloads[0].urls[0]})
    )
    lab.workspace = awe_spec.Workspace(lab.root, stand_in_root)
    for _ in range(2):
        plan = lab.plan(lab.spec([{"method": "zero-shot", "class_text": "both"}], datasets=["dtd"]))
    assert plan.cells[0].evaluation.fit.text.sentences[0] == ["first kind texture.", "Text."]
    assert len(server.starts) == 1


def test_the_disk_is_checked_before_anything_is_downloaded(lab, serve, monkeypatch, cli):
    server = serve("dtd", SPLIT, (IMAGES, ["plain"], IMAGE_FIELDS))
    usage = shutil.disk_usage(lab.root)._replace(free=10**9)  # room for the archive, but not to unpack it
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    status, printed = cli("data", "get", "dtd")
    assert (status, server.starts) == (1, [])
    assert "needs about 1.2 GB of disk, and 1.0 GB is free" in printed


def test_the_disk_needed_leaves_out_what_is_there(tmp_path):
    entries = [catalogue()[name] for name in ("dtd", "dtd", "eurosat", "digits", "imagenet")]
    assert fetching.disk_needed(entries, tmp_path) == 2 * (625 + 94) * 10**6
    for path in catalogue()["eurosat"].needs:
        (tmp_path / "eurosat" / path).mkdir(parents=True)
    (tmp_path / ".downloads/dtd").mkdir(parents=True)
    (tmp_path / ".downloads/dtd/begun.part").write_bytes(bytes(1000))
    assert fetching.disk_needed(entries, tmp_path) == 2 * 625 * 10**6 - 1000
