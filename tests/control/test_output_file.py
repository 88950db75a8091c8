import os
import subprocess

from looptop.control.output_file import MAX_BYTES, OutputFile


def test_a_flood_is_capped_and_keeps_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    output = OutputFile(keep=True)
    subprocess.run(["sh", "-c", f"yes flood | head -c {2 * MAX_BYTES}"], stdout=output.fd, check=True)
    assert "flood" in output.read_new()
    output.close()
    found = os.stat(output.path)
    assert 0 < found.st_size <= MAX_BYTES
    assert found.st_mode & 0o777 == 0o600


def test_a_character_split_between_two_reads_stays_whole():
    output = OutputFile(keep=False)
    text = ""
    for byte in "é".encode():
        os.write(output.fd, bytes([byte]))
        text += output.read_new()
    output.close()
    assert text == "é"
