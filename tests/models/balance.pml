/* Receivers that balance. A sender sends three messages through a ring of one entry and two tickets. The link's
   own receiver and a visitor both take from it, and either may be killed at any step. The daemon finishes the
   claim of a dead one. Once the link is drained and let go, it gives the link's place to another link.
   Each message is taken once, in order, and only after its stamp; nobody writes to a ticket that it has not won;
   and the other link is left alone.

   NO_SWAP      a receiver looks at the ticket, and then simply writes it
   NO_PLACE     it does not check that the ticket is that of the entry which it has come to
   NO_WIN_FIRST it fills the ticket in before it has won it
   NO_RAISE     it stores its own count in the tail, whatever stands there
   NO_FINISH    the daemon leaves a ticket that a dead receiver had won
   NO_VISIT     the daemon does not look for visitors before it removes the link
   NO_RECHECK   a visitor does not check that the link is still open after it has said that it visits */
#define COUNT 3
#define OWNER 0
#define VISITOR 1
mtype = { free, sent, claimed, taken };
mtype phase[2] = free;
byte generation[2], place[2], holder[2];
byte stamp, entry_ticket, entry_generation, tail;
byte takes;
bool is_open = true, visiting, closing, let_go, removed;
bool dead[2];

#define STEP(action) atomic { if :: dead[me] -> goto out :: else -> action fi }
#define WAITS (phase[ticket] == sent && generation[ticket] == wanted)

proctype sender() {
  byte head;
  do
  :: head < COUNT ->
end: atomic { tail == head && phase[head % 2] == free -> place[head % 2] = head };
    atomic { phase[head % 2] = sent; generation[head % 2]++ };
    atomic { entry_ticket = head % 2; entry_generation = generation[head % 2] };
    atomic { head++; stamp = head }
  :: else -> break
  od;
  closing = true
}

proctype receiver(byte me) {
  byte next, ticket, wanted;
  bool won;
again:
end:
  dead[me] || (me == OWNER -> stamp > next || closing : is_open && stamp > tail);
  if
  :: me == VISITOR ->
    STEP(next = tail);
    STEP(visiting = true);
#ifndef NO_RECHECK
    STEP(if :: !is_open -> goto leave :: else fi);
#endif
    STEP(assert(!removed); if :: stamp <= next -> goto leave :: else fi)
  :: else -> STEP(if :: stamp <= next -> let_go = true; goto out :: else fi)
  fi;
  STEP(ticket = entry_ticket; wanted = entry_generation);
  STEP(won = WAITS);
#ifndef NO_PLACE
  STEP(won = won && place[ticket] == next);
#endif
#ifdef NO_WIN_FIRST
  STEP(assert(!won || WAITS));
#endif
#ifndef NO_SWAP
#define STILL WAITS
#else
#define STILL true
#endif
  STEP(won = won && STILL;
       if
       :: won -> assert(WAITS && place[ticket] == takes && stamp > takes);
          phase[ticket] = claimed; holder[ticket] = me; takes++
       :: else
       fi);
  if
  :: won -> STEP(assert(phase[ticket] == claimed && holder[ticket] == me); phase[ticket] = taken; next++)
  :: else -> STEP(next = (tail > next -> tail : next + 1))
  fi;
#ifdef NO_RAISE
  STEP(assert(next >= tail); tail = next);
#else
  STEP(assert(!removed && next <= takes); if :: next > tail -> tail = next :: else -> next = tail fi);
#endif
  if :: won -> STEP(phase[ticket] = free) :: else fi;
leave:
  STEP(if :: me == VISITOR -> visiting = false :: else fi; won = false; ticket = 0; wanted = 0);
  goto again;
out:
  skip
}

/* One receiver dies at most, so that the other has to finish the stream. */
proctype reaper() {
  byte who, ticket;
  atomic { if :: who = OWNER :: who = VISITOR :: goto out fi; dead[who] = true };
  for (ticket : 0 .. 1) {
#ifndef NO_FINISH
    atomic { if :: phase[ticket] == claimed && holder[ticket] == who -> phase[ticket] = taken :: else fi };
#endif
    atomic { if :: phase[ticket] == taken && holder[ticket] == who -> phase[ticket] = free :: else fi }
  }
  if :: who == OWNER -> let_go = true :: else -> visiting = false fi;
out:
  skip
}

proctype remover() {
end:
  closing && let_go && tail == stamp;
  is_open = false;
#ifndef NO_VISIT
end_visit:
  !visiting;
#endif
  removed = true
}

init {
  atomic { run sender(); run receiver(OWNER); run receiver(VISITOR); run reaper(); run remover() }
  timeout -> assert(takes == COUNT && phase[0] == free && phase[1] == free && removed)
}
