/* The SDK for C11, and for languages that call C. Each function does what the C++ call of the same name does,
 * and the C++ headers have the details. docs/c.md is an introduction.
 *
 * Failure   A status below 0 is a failure, and shmb_last_error() has its text. It gives no result.
 * Options   A list of "name=value" texts that ends with NULL, or NULL for none. The names are those of C++.
 * Time-outs In seconds. 0 does not wait, and SHMB_FOREVER or any other value below 0 waits for ever.
 * Threads   A session is thread-safe. Everything else belongs to one thread at a time. */
#ifndef SHMBROKER_SHMBROKER_H
#define SHMBROKER_SHMBROKER_H

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,cppcoreguidelines-macro-usage): this is C */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* The numbers are stable. A later release may add failures. */
typedef enum shmb_status {
  SHMB_OK = 0,
  SHMB_TIMEOUT = 1,
  SHMB_END_OF_STREAM = 2,
  SHMB_PEER_LOST = 3,
  SHMB_INTERRUPTED = 4,
  SHMB_MARK = 5,

  SHMB_INVALID_ARGUMENT = -1,
  SHMB_NO_DAEMON = -2,
  SHMB_DAEMON_LOST = -3,
  SHMB_VERSION_MISMATCH = -4,
  SHMB_PROTOCOL_ERROR = -5,
  SHMB_NOT_FOUND = -6,
  SHMB_PERMISSION_DENIED = -7,
  SHMB_CONFLICT = -8,
  SHMB_IN_USE = -9,
  SHMB_TOO_LARGE = -10,
  SHMB_OUT_OF_MEMORY = -11,
  SHMB_LIMIT_EXCEEDED = -12,
  SHMB_READ_ONLY = -13,
  SHMB_CLOSED = -14,
  SHMB_FORKED = -19,
  SHMB_PURGED = -20,
  SHMB_CORRUPT = -21,
  SHMB_SYSTEM = -22,
  SHMB_UNAVAILABLE = -23,
  SHMB_UNREACHABLE = -24
} shmb_status;

#define SHMB_FOREVER (-1.0)

typedef struct shmb_session shmb_session;
typedef struct shmb_sender shmb_sender;
typedef struct shmb_receiver shmb_receiver;
typedef struct shmb_region shmb_region;

/* A handle that lies in the caller's memory, so that a message costs no allocation. It starts empty, as
 * `shmb_message message = {0};`. Do not look inside, and do not keep a copy of one that is not empty.
 * A call that fills one releases what it held. */
typedef struct shmb_message {
  uint64_t opaque[6];
} shmb_message;

typedef struct shmb_part {
  const void* data;
  size_t size;
} shmb_part;

typedef struct shmb_block {
  size_t offset;
  size_t size;
  uint64_t hint;
} shmb_block;

/* The cause and remedy of this thread's last failure, or of an allocation or a finish that fell short. It is
 * valid until the next such call. */
const char* shmb_last_error(void);
/* Such as "end_of_stream". */
const char* shmb_status_name(shmb_status status);
const char* shmb_version(void);

/* A close frees its handle, and accepts NULL. Handles and messages may be closed in any order. */
shmb_status shmb_session_open(const char* name, const char* const* options, shmb_session** session);
void shmb_session_close(shmb_session* session);
shmb_status shmb_session_allocate(shmb_session* session, size_t size, double timeout, shmb_message* message);
/* Each of the interrupts is async-signal-safe. */
void shmb_session_interrupt(shmb_session* session);
void shmb_session_resume(shmb_session* session);

shmb_status shmb_sender_open(shmb_session* session, const char* channel, const char* const* options,
                             shmb_sender** sender);
void shmb_sender_close(shmb_sender* sender);
/* As close, but receivers get SHMB_PEER_LOST. */
void shmb_sender_abort(shmb_sender* sender);
/* Ends the stream and tells how many messages were not handed over. The handle is still to be closed. */
shmb_status shmb_sender_finish(shmb_sender* sender, double timeout, uint64_t* undelivered);
shmb_status shmb_sender_allocate(shmb_sender* sender, size_t size, double timeout, shmb_message* message);
shmb_status shmb_sender_allocate_aligned(shmb_sender* sender, size_t size, size_t alignment, double timeout,
                                         shmb_message* message);
/* These empty each message that they send. The others stay the caller's. */
shmb_status shmb_sender_send(shmb_sender* sender, shmb_message* message, double timeout);
shmb_status shmb_sender_send_batch(shmb_sender* sender, shmb_message* messages, size_t count, double timeout);
shmb_status shmb_sender_request(shmb_sender* sender, shmb_message* message, double timeout,
                                shmb_message* reply);
shmb_status shmb_sender_mark(shmb_sender* sender, uint64_t number, double timeout);
shmb_status shmb_sender_wait_for_receivers(shmb_sender* sender, size_t count, double timeout);
shmb_status shmb_sender_drain(shmb_sender* sender, size_t at_most, double timeout);
shmb_status shmb_sender_receivers(shmb_sender* sender, size_t* count);
shmb_status shmb_sender_last_mark(shmb_sender* sender, uint64_t* number);
shmb_status shmb_sender_fd(shmb_sender* sender, int* fd);
void shmb_sender_interrupt(shmb_sender* sender);
void shmb_sender_resume(shmb_sender* sender);

shmb_status shmb_receiver_open(shmb_session* session, const char* channel, const char* const* options,
                               shmb_receiver** receiver);
void shmb_receiver_close(shmb_receiver* receiver);
void shmb_receiver_abort(shmb_receiver* receiver);
shmb_status shmb_receiver_receive(shmb_receiver* receiver, double timeout, shmb_message* message);
shmb_status shmb_receiver_receive_batch(shmb_receiver* receiver, double timeout, shmb_message* messages,
                                        size_t capacity, size_t* count);
/* SHMB_PEER_LOST if the requester has gone or timed out. */
shmb_status shmb_receiver_reply(shmb_receiver* receiver, shmb_message* message);
shmb_status shmb_receiver_last_mark(shmb_receiver* receiver, uint64_t* number);
shmb_status shmb_receiver_missed(shmb_receiver* receiver, uint64_t* count);
shmb_status shmb_receiver_senders(shmb_receiver* receiver, size_t* count);
shmb_status shmb_receiver_fd(shmb_receiver* receiver, int* fd);
void shmb_receiver_interrupt(shmb_receiver* receiver);
void shmb_receiver_resume(shmb_receiver* receiver);

/* It does nothing to an empty message. */
void shmb_message_release(shmb_message* message);
bool shmb_message_is_empty(const shmb_message* message);
/* These three are of the first part. The pointers are NULL after a failure. */
size_t shmb_message_size(const shmb_message* message);
const void* shmb_message_data(const shmb_message* message);
void* shmb_message_writable(shmb_message* message);
unsigned shmb_message_redeliveries(const shmb_message* message);
shmb_status shmb_message_acknowledge(shmb_message* message);
shmb_status shmb_message_shrink(shmb_message* message, size_t size);
shmb_status shmb_message_share(const shmb_message* message, shmb_message* share);
shmb_status shmb_message_slice(const shmb_message* message, size_t offset, size_t size, shmb_message* slice);
shmb_status shmb_message_join(shmb_message* parts, size_t count, shmb_message* message);
/* Fills up to `capacity` parts, and sets `count` to how many the message has. */
shmb_status shmb_message_parts(const shmb_message* message, shmb_part* parts, size_t capacity, size_t* count);
/* `count` is how many parts it has. */
shmb_status shmb_message_split(shmb_message* message, shmb_message* parts, size_t count);

/* It runs inside shmb_region_poll. */
typedef void (*shmb_release_notice)(const shmb_block* blocks, size_t count, void* context);

/* `notice` may be NULL. */
shmb_status shmb_region_create(shmb_session* session, size_t size, shmb_release_notice notice, void* context,
                               const char* const* options, shmb_region** region);
void shmb_region_close(shmb_region* region);
void shmb_region_remove(shmb_region* region);
shmb_status shmb_region_bytes(shmb_region* region, void** data, size_t* size);
shmb_status shmb_region_message(shmb_region* region, size_t offset, size_t size, uint64_t hint,
                                shmb_message* message);
/* SHMB_TIMEOUT if no block came back. */
shmb_status shmb_region_poll(shmb_region* region, double timeout);
shmb_status shmb_region_is_resumed(shmb_region* region, bool* is_resumed);
/* Fills up to `capacity` blocks, and sets `count` to how many are out. */
shmb_status shmb_region_outstanding(shmb_region* region, shmb_block* blocks, size_t capacity, size_t* count);
shmb_status shmb_region_fd(shmb_region* region, int* fd);
void shmb_region_interrupt(shmb_region* region);
void shmb_region_resume(shmb_region* region);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,readability-identifier-naming,cppcoreguidelines-macro-usage) */

#endif
