/* Who frees a shared buffer. Two clients each start with a reference, make more, read and release, and either
   may be killed at any step. The buffer is freed once, never under a reader, and in the end.

   NO_PENDING   a release changes the count before it marks its ticket
   NO_SUSPECT   the daemon frees a dead client's pending ticket and does not mark the root
   NO_VERSION   the daemon trusts a search during which the count changed
   NO_REPORT    a client that lets go of a suspect root does not tell the daemon
   NO_NAME      a share changes the count before its ticket names the root */
#define TICKETS 4
mtype = { free, pending, held };
mtype phase[TICKETS] = free;
byte owner[TICKETS], count = 2;
bool changed, suspect, freed, bell;
bool dead[2], swept[2];

#define STEP(action) atomic { if :: dead[me] -> goto out :: else -> action fi }

proctype client(byte me) {
  byte t, references = 1, shares_left = 1;
  bool last;
  do
  :: atomic { references > 0 && shares_left > 0 -> shares_left-- };
#ifdef NO_NAME
    STEP(count++; changed = true);
#endif
    STEP(if
         :: phase[0] == free -> t = 0
         :: phase[1] == free -> t = 1
         :: phase[2] == free -> t = 2
         :: phase[3] == free -> t = 3
         fi; phase[t] = pending; owner[t] = me);
#ifndef NO_NAME
    STEP(count++; changed = true);
#endif
    STEP(phase[t] = held; references++; t = 0)
  :: references > 0 ->
    STEP(assert(!freed);
         if
         :: phase[0] == held && owner[0] == me -> t = 0
         :: phase[1] == held && owner[1] == me -> t = 1
         :: phase[2] == held && owner[2] == me -> t = 2
         :: phase[3] == held && owner[3] == me -> t = 3
         fi; references--);
#ifndef NO_PENDING
    STEP(phase[t] = pending);
#endif
    STEP(count--; changed = true; last = count == 0);
    STEP(freed = freed || last; last = false);
    STEP(phase[t] = free; owner[t] = 0; t = 0);
#ifndef NO_REPORT
    STEP(bell = bell || suspect);
#endif
  :: references == 0 -> break
  od;
out:
  skip
}

proctype killer(byte victim) {
  if :: dead[victim] = true :: skip fi
}

proctype daemon() {
  byte c, t;
  bool witness;
end:
  do
  :: atomic { if :: dead[0] && !swept[0] -> c = 0 :: dead[1] && !swept[1] -> c = 1 fi; swept[c] = true };
    for (t : 0 .. TICKETS - 1) {
      if
      :: phase[t] == pending && owner[t] == c ->
#ifndef NO_SUSPECT
        suspect = true;
#endif
        phase[t] = free
      :: phase[t] == held && owner[t] == c ->
        atomic { count--; changed = true; freed = freed || count == 0 };
        phase[t] = free
      :: else
      fi
    };
    bell = true
  :: atomic { bell -> bell = false };
    if
    :: suspect && !freed ->
      changed = false;
      for (t : 0 .. TICKETS - 1) { witness = witness || phase[t] != free };
      atomic {
        if
#ifndef NO_VERSION
        :: !witness && changed -> bell = true
#endif
        :: else -> freed = freed || !witness
        fi;
        witness = false
      }
    :: else
    fi
  od
}

init {
  atomic {
    phase[2] = held; phase[3] = held; owner[3] = 1;
    run client(0); run client(1); run killer(0); run killer(1); run daemon()
  };
  timeout -> assert(freed)
}
