/* c_frames send|receive: two runs of frames, each a header and a block of a region, from one C program to
 * another. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <shmbroker/shmbroker.h>

enum { runs = 2, frames_per_run = 100, slots = 4, slot_size = 4096 };

static shmb_status check(shmb_status status) {
  if (status >= 0) return status;
  (void)fprintf(stderr, "c_frames: %s\n", shmb_last_error());
  exit(1); /* NOLINT(concurrency-mt-unsafe): it has one thread */
}

static void note_free(const shmb_block* blocks, size_t count, void* context) {
  bool* is_out = context;
  for (size_t i = 0; i < count; ++i) is_out[blocks[i].hint] = false;
}

static void send_frames(shmb_session* session) {
  bool is_out[slots] = {false};
  shmb_region* region = NULL;
  shmb_sender* out = NULL;
  void* card = NULL;
  size_t size = 0;
  check(shmb_region_create(session, slots * slot_size, note_free, is_out, NULL, &region));
  check(shmb_region_bytes(region, &card, &size));
  check(shmb_sender_open(session, "frames", (const char*[]){"link=ring", NULL}, &out));

  for (uint64_t frame = 0; frame < runs * frames_per_run; ++frame) {
    const size_t slot = frame % slots;
    while (is_out[slot]) check(shmb_region_poll(region, SHMB_FOREVER));
    ((unsigned char*)card)[slot * slot_size] = (unsigned char)frame;
    is_out[slot] = true;

    shmb_message parts[2] = {0};
    shmb_message whole = {0};
    check(shmb_sender_allocate(out, sizeof frame, SHMB_FOREVER, &parts[0]));
    *(uint64_t*)shmb_message_writable(&parts[0]) = frame;
    check(shmb_region_message(region, slot * slot_size, slot_size, slot, &parts[1]));
    check(shmb_message_join(parts, 2, &whole));
    check(shmb_sender_send(out, &whole, SHMB_FOREVER));
    if ((frame + 1) % frames_per_run == 0)
      check(shmb_sender_mark(out, (frame + 1) / frames_per_run, SHMB_FOREVER));
  }
  shmb_sender_close(out);
  shmb_region_close(region);
}

static void receive_frames(shmb_session* session) {
  shmb_receiver* in = NULL;
  shmb_message message = {0};
  shmb_status status = SHMB_OK;
  check(shmb_receiver_open(session, "frames", (const char*[]){"link=ring", "marks=true", NULL}, &in));
  for (unsigned good = 0; status == SHMB_OK || status == SHMB_MARK;) {
    status = check(shmb_receiver_receive(in, SHMB_FOREVER, &message)); /* it releases the one before */
    if (status == SHMB_OK) {
      shmb_part parts[2];
      size_t count = 0;
      check(shmb_message_parts(&message, parts, 2, &count));
      good += count == 2 &&
              (unsigned char)*(const uint64_t*)parts[0].data == *(const unsigned char*)parts[1].data;
    } else if (status == SHMB_MARK) {
      uint64_t run = 0;
      check(shmb_receiver_last_mark(in, &run));
      printf("run %" PRIu64 " has %u good frames\n", run, good);
      good = 0;
    }
  }
  puts(shmb_status_name(status));
  shmb_receiver_close(in);
}

int main(int argc, char** argv) {
  if (argc != 2 || (strcmp(argv[1], "send") != 0 && strcmp(argv[1], "receive") != 0)) {
    (void)fputs("usage: c_frames send|receive\n", stderr);
    return 2;
  }
  shmb_session* session = NULL;
  check(shmb_session_open("daq", (const char*[]){"size=64MiB", NULL}, &session));
  strcmp(argv[1], "send") == 0 ? send_frames(session) : receive_frames(session);
  shmb_session_close(session);
  return 0;
}
