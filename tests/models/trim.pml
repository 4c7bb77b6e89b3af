/* Allocation against trimming. A client allocates a block of one or two slots, by the ticket of the first. The
   daemon ends all allocation from the lease, reads the ticket, and gives away the slots that it does not cover.
   No message may lie in a slot that was given away.

   NO_DISOWN    the ticket keeps its lease
   NO_BAR       a free ticket keeps its generation
   NO_PENDING   the ticket is held before its size is written */
mtype = { free, pending, held };
mtype phase = free;
byte generation, size = 1;
bit is_leased = 1;
byte used, kept = 2; /* how many slots a message covers, and how many the lease still has */

active proctype client() {
  byte seen, wanted, tries;
  mtype was;
  for (tries : 1 .. 2) {
    select (wanted : 1 .. 2);
    atomic { was = phase; seen = generation }
    if
    :: was == free && is_leased ->
       if
       :: atomic { phase == free && generation == seen ->
#ifdef NO_PENDING
            phase = held;
#else
            phase = pending;
#endif
            generation++ }
          size = wanted;
          phase = held;
          used = wanted;
          assert(used <= kept);
          atomic { used = 0; phase = free }
       :: else
       fi
    :: else
    fi
  }
}

active proctype daemon() {
  byte seen, covered;
  mtype was;
#ifndef NO_DISOWN
  is_leased = 0;
#endif
#ifndef NO_BAR
  atomic { was = phase; seen = generation }
  atomic {
    if
    :: was == free && phase == free && generation == seen -> generation++
    :: else
    fi
  }
#endif
  was = phase;
  covered = (was == free -> 0 : (was == pending -> 2 : size));
  atomic { kept = covered; assert(used <= kept) }
}
