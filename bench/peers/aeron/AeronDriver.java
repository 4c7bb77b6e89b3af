// One side of an Aeron IPC case: an exclusive publication that claims its space, and an image that is polled in
// batches. Side 0 holds the media driver, which on IPC only moves the publishers' limits and cleans terms.
// The arguments are in drivers/peers.cpp, the talk in harness/sides.hpp, and the loops in harness/loops.hpp.
import io.aeron.Aeron;
import io.aeron.ExclusivePublication;
import io.aeron.Image;
import io.aeron.Subscription;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.ThreadingMode;
import io.aeron.logbuffer.BufferClaim;
import io.aeron.logbuffer.FragmentHandler;
import java.io.BufferedReader;
import java.io.File;
import java.io.IOException;
import java.io.InputStreamReader;
import java.util.Arrays;
import org.agrona.IoUtil;
import org.agrona.concurrent.UnsafeBuffer;

public final class AeronDriver {
  private static final long LAST_NUMBER = -1;
  private static final int FRAGMENTS_PER_POLL = 256;
  private static final String CHANNEL = "aeron:ipc?term-length=16m";

  private final BufferClaim claim = new BufferClaim();
  private final UnsafeBuffer large;
  private final int size;
  private final ExclusivePublication publication;
  private final Image image;
  private final long[] times = new long[1 << 23];
  private final FragmentHandler handler;
  private long sent;
  private long received;
  private boolean ended;

  private AeronDriver(Aeron aeron, int side, int size) {
    this.size = size;
    large = new UnsafeBuffer(new byte[size]);
    publication = aeron.addExclusivePublication(CHANNEL, 1 + side);
    Subscription subscription = aeron.addSubscription(CHANNEL, 2 - side);
    while (!publication.isConnected() || subscription.hasNoImages()) {
      Thread.yield();
    }
    image = subscription.imageAtIndex(0);
    // A large message comes in fragments, which are read in place. Its first has the number.
    handler = (buffer, offset, length, header) -> {
      if (header.flags() < 0) {
        check(buffer.getLong(offset));
      }
    };
  }

  private void check(long number) {
    if (number == LAST_NUMBER) {
      ended = true;
    } else if (number != ++received) {
      throw new IllegalStateException("got number " + number + " in place of " + received);
    }
  }

  private void send(long number) {
    if (size > publication.maxPayloadLength()) {
      large.putLong(0, number);
      while (publication.offer(large, 0, number == LAST_NUMBER ? Long.BYTES : size) < 0) {
        Thread.yield();
      }
      return;
    }
    while (publication.tryClaim(size, claim) < 0) {
      Thread.yield(); // the media driver shares this core, and it is what lifts the limit
    }
    claim.buffer().putLong(claim.offset(), number);
    claim.commit();
  }

  private void receiveSome() {
    for (long before = received; received == before && !ended; ) {
      if (image.poll(handler, FRAGMENTS_PER_POLL) == 0) {
        Thread.onSpinWait();
      }
    }
  }

  private String sendStream(long nanos) {
    int betweenClocks = size > publication.maxPayloadLength() ? 1 : 1024;
    for (long end = System.nanoTime() + nanos; System.nanoTime() < end; ) {
      for (int i = 0; i < betweenClocks; i++) {
        send(++sent);
      }
    }
    send(LAST_NUMBER);
    return "";
  }

  private String receiveStream() {
    receiveSome();
    long first = received;
    long start = System.nanoTime();
    while (!ended) {
      // Aeron leaves idling to its user. Staying behind the sender is the fastest way that we found.
      if (image.poll(handler, FRAGMENTS_PER_POLL) < FRAGMENTS_PER_POLL / 8) {
        for (int pause = 0; pause < 256; pause++) {
          Thread.onSpinWait();
        }
      }
    }
    return "million_per_s " + (received - first) * 1e3 / (System.nanoTime() - start);
  }

  private String ping(long nanos) {
    int count = 0;
    long before = System.nanoTime();
    for (long end = before + nanos; before < end && count < times.length; ) {
      send(++sent);
      receiveSome();
      long after = System.nanoTime();
      times[count++] = after - before;
      before = after;
    }
    send(LAST_NUMBER);
    Arrays.sort(times, 0, count);
    return "p50_ns " + times[count / 2] / 2.0 + " p99_ns " + times[count * 99 / 100] / 2.0;
  }

  private String echo() {
    for (receiveSome(); !ended; receiveSome()) {
      send(received);
    }
    return "";
  }

  private String slice(boolean latency, int side, long nanos) {
    ended = false;
    if (latency) {
      return side == 0 ? ping(nanos) : echo();
    }
    return side == 0 ? sendStream(nanos) : receiveStream();
  }

  private static MediaDriver launch(String folder) {
    return MediaDriver.launch(new MediaDriver.Context()
        .aeronDirectoryName(folder)
        .threadingMode(ThreadingMode.SHARED)
        .ipcMtuLength(8192)
        .termBufferSparseFile(false)
        .dirDeleteOnShutdown(true));
  }

  public static void main(String[] arguments) throws IOException {
    int side = Integer.parseInt(arguments[4]);
    long nanos = (long) (Double.parseDouble(arguments[3]) * 1e9);
    String folder = "/dev/shm/" + arguments[6];
    MediaDriver media = side == 0 ? launch(folder) : null;
    try (media; Aeron aeron = Aeron.connect(new Aeron.Context().aeronDirectoryName(folder).errorHandler(e -> {}))) {
      AeronDriver driver = new AeronDriver(aeron, side, Integer.parseInt(arguments[1]));
      BufferedReader harness = new BufferedReader(new InputStreamReader(System.in));
      System.out.println("ready");
      while ("go".equals(harness.readLine())) {
        if (side == 0) {
          IoUtil.delete(new File(folder), true); // both sides have their mappings, and a kill would leave it
        }
        System.out.println(driver.slice(arguments[0].equals("latency"), side, nanos));
      }
    }
  }
}
