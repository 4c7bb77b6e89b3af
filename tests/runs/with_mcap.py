"""with_mcap.py read|chunked|plain|zstd|lz4 FILE: reads or writes a file with the mcap package."""

import sys
import time

from mcap.reader import make_reader
from mcap.stream_reader import StreamReader
from mcap.writer import CompressionType, Writer


def read(path):
    with open(path, "rb") as file:
        list(StreamReader(file, validate_crcs=True).records)
    with open(path, "rb") as file:
        reader = make_reader(file, validate_crcs=True)
        for _, channel, message in reader.iter_messages():
            assert abs(message.log_time - time.time_ns()) < 600e9
            print(channel.topic, len(message.data), channel.metadata.get("shmbroker.type"))
        missed = list(reader.iter_metadata())[-1].metadata
        print(reader.get_summary().statistics.message_count, missed)


def write(kind, path):
    compression = {"zstd": CompressionType.ZSTD, "lz4": CompressionType.LZ4}.get(kind, CompressionType.NONE)
    with open(path, "wb") as file:
        writer = Writer(file, compression=compression, use_chunking=kind != "plain")
        writer.start()
        schema = writer.register_schema("Image", "jsonschema", b"{}")
        channel = writer.register_channel("/camera", "json", schema)
        writer.add_attachment(1, 1, "notes.txt", "text/plain", b"dry run")
        for number, data in enumerate([b"first", b"second"]):
            writer.add_message(channel, log_time=10**18 + number * 10**6, data=data, publish_time=0)
        writer.finish()


if sys.argv[1] == "read":
    read(sys.argv[2])
else:
    write(sys.argv[1], sys.argv[2])
