/* Sleep against wake, with a store buffer on each side: a write reaches memory at any later time, or at a
   fence. A waker publishes twice and may be killed at any step. The sleeper must see all that was published.

   NO_SLEEPER_FENCE, NO_WAKER_FENCE  that side does not fence
   NO_SECOND_LOOK   the sleeper does not look again after its notice
   NO_FRESH_NOTICE  every sleep posts the same word, so the waker takes it for one that it has rung
   NO_DAEMON_WAKE   the daemon does not wake everyone after a death */
byte published, notice, futex;          /* memory */
byte pending_published, pending_notice; /* store buffers: the value + 1, or 0 */
byte consumed;
bool dead;

#define FLUSH(buffer, word) atomic { if :: buffer != 0 -> word = buffer - 1; buffer = 0 :: else fi }
#define STEP(action) atomic { if :: dead -> goto out :: else -> action fi }

active proctype store_buffers() {
end:
  do
  :: atomic { pending_published != 0 -> published = pending_published - 1; pending_published = 0 }
  :: atomic { pending_notice != 0 -> notice = pending_notice - 1; pending_notice = 0 }
  od
}

active proctype sleeper() {
  byte count, expected;
  do
  :: published > consumed -> consumed++
  :: else ->
     expected = futex;
#ifdef NO_FRESH_NOTICE
     count = 1;
#else
     count++;
#endif
     pending_notice = count + 1;
#ifndef NO_SLEEPER_FENCE
     FLUSH(pending_notice, notice);
#endif
     if
#ifndef NO_SECOND_LOOK
     :: published > consumed
#endif
     :: else ->
end:    futex != expected
     fi;
     pending_notice = 1
  od
}

active proctype waker() {
  byte round, seen, rung;
  for (round : 1 .. 2) {
    STEP(pending_published = round + 1);
#ifndef NO_WAKER_FENCE
    FLUSH(pending_published, published);
#endif
    STEP(seen = notice);
    if
    :: seen != 0 && seen != rung -> rung = seen; STEP(futex++)
    :: else
    fi
  }
out:
  skip
}

active proctype daemon() {
  if :: dead = true :: goto out fi;
  FLUSH(pending_published, published); /* a death drains the store buffer */
#ifndef NO_DAEMON_WAKE
  if :: notice != 0 -> futex++ :: else fi;
#endif
out:
  skip
}

init { timeout -> assert(consumed == published) }
