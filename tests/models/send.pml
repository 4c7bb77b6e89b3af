/* Send against death. A sender sends one message, a receiver takes it, and either may be killed at any step.
   The daemon cleans up after each, and a second receiver inherits the link. The message is taken at most once
   and never after it was freed; if the send returned it is taken; and the ticket ends up free.

   NO_STAMP_CHECK  the daemon frees whatever a dead sender marked as sent
   NO_UNPUBLISHED  the daemon leaves whatever a dead sender marked as sent
   NO_MARK_FIRST   the sender stamps the entry before it marks the ticket
   NO_CLAIM_CHECK  a receiver takes an entry without looking at the ticket
   NO_CLAIM_FIRST  a receiver advances the tail before it claims */
mtype = { free, allocated, sent, taken };
mtype phase = allocated;
byte owner, takes;
bool stamped, acknowledged, returned, sender_done;
bool dead[3]; /* the sender, and the two receivers */

#define STEP(me, action) atomic { if :: dead[me] -> goto out :: else -> action fi }

proctype sender() {
#ifdef NO_MARK_FIRST
  STEP(0, stamped = true);
  STEP(0, phase = sent);
#else
  STEP(0, phase = sent);
  STEP(0, stamped = true);
#endif
  STEP(0, returned = true);
out:
  sender_done = true
}

proctype receiver(byte me) {
  bool waiting;
end:
  stamped || dead[me];
  STEP(me, if :: acknowledged -> goto out :: else fi);
#ifdef NO_CLAIM_CHECK
  waiting = true;
#else
  STEP(me, waiting = (phase == sent));
#endif
#ifdef NO_CLAIM_FIRST
  STEP(me, acknowledged = true);
#endif
  if
  :: waiting -> STEP(me, assert(phase == sent); phase = taken; owner = me; takes++)
  :: else
  fi;
  STEP(me, acknowledged = true);
  if
  :: waiting -> STEP(me, assert(phase == taken); phase = free)
  :: else
  fi;
out:
  skip
}

proctype reap_sender() {
  mtype seen;
  if :: dead[0] = true :: goto out fi;
  seen = phase;
  if
  :: seen == allocated -> phase = free
#if defined(NO_STAMP_CHECK)
  :: seen == sent -> phase = free
#elif !defined(NO_UNPUBLISHED)
  :: seen == sent && !stamped -> phase = free
#endif
  :: else
  fi;
out:
  skip
}

proctype reap_receiver() {
  if :: dead[1] = true :: goto out fi;
  if :: phase == taken && owner == 1 -> phase = free :: else fi;
  run receiver(2);
out:
  skip
}

init {
  atomic { run sender(); run receiver(1); run reap_sender(); run reap_receiver() }
  timeout -> assert(phase == free && takes <= 1 && (!returned || takes == 1))
}
