/* Allocation against revocation. A client allocates from a lease of two slots while the daemon takes the lease
   back slot by slot, and lends the tickets to another client. The first client may pause anywhere, and keeps
   its stale view of the lease. No slot may ever have two holders, or a holder outside its lease.

   NO_CLIENT_CAS   allocation stores without comparing
   NO_DAEMON_CAS   revocation stores without comparing
   NO_GENERATION   a new lease keeps the old generation
   NO_LEASE_CHECK  allocation does not look at the ticket's lease
   NO_ROLLBACK     a revocation that meets a held slot leaves the others withheld */
mtype = { unleased, free, held };
mtype phase[2] = free;
byte generation[2], lease[2] = 1, holders[2];
byte current = 1; /* the lease that the daemon has on record */

proctype client(byte mine) {
  byte slot, seen, tries;
  mtype was;
  for (tries : 1 .. 2) {
    select (slot : 0 .. 1);
    atomic { was = phase[slot]; seen = generation[slot] }
    if
#ifdef NO_LEASE_CHECK
    :: was == free ->
#else
    :: was == free && lease[slot] == mine ->
#endif
       if
#ifdef NO_CLIENT_CAS
       :: atomic { true ->
#else
       :: atomic { phase[slot] == free && generation[slot] == seen ->
#endif
            phase[slot] = held; generation[slot] = seen + 1; holders[slot]++ }
          assert(holders[slot] == 1 && current == mine);
          atomic { holders[slot]--; phase[slot] = free }
       :: else
       fi
    :: else
    fi
  }
}

proctype daemon() {
  byte slot, taken, seen;
  mtype was;
  do
  :: taken < 2 ->
     atomic { was = phase[taken]; seen = generation[taken] }
     if
#ifdef NO_DAEMON_CAS
     :: atomic { was == free ->
#else
     :: atomic { was == free && phase[taken] == free && generation[taken] == seen ->
#endif
          phase[taken] = unleased; taken++ }
     :: else -> break
     fi
  :: else -> break
  od;
  if
  :: taken == 2 ->
     current = 2;
     for (slot : 0 .. 1) {
       lease[slot] = 2;
       atomic {
         phase[slot] = free;
#ifndef NO_GENERATION
         generation[slot]++
#endif
       }
     }
     run client(2)
#ifndef NO_ROLLBACK
  :: taken == 1 -> phase[0] = free
#endif
  :: else
  fi
}

init {
  atomic { run client(1); run daemon() }
  _nr_pr == 1 -> assert(phase[0] == free && phase[1] == free)
}
