import java.io.IOException;
import java.net.Socket;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.ReentrantLock;

/** A JVM that is healthy or sick in the way that its first argument names. */
public class Patient {
  static volatile Object garbage;
  static final List<byte[]> KEPT = new ArrayList<>();

  public static void main(String[] words) throws Exception {
    switch (words[0]) {
      case "rest" -> allocate(3000, 20);
      case "deadlock" -> deadlock();
      case "sockets" -> sockets(Integer.parseInt(words[1]));
      case "throw" -> throw new IllegalStateException("no stock", new IOException("disk on fire"));
      case "work" -> work();
      case "client" -> client();
      default -> heap(words[0], Integer.parseInt(words[1]));
    }
    System.out.println("ready");
    Thread.sleep(600_000);
  }

  static void allocate(int count, int keepOneIn) {
    for (int i = 0; i < count; i++) {
      garbage = new byte[100_000];
      if (i % keepOneIn == 0) KEPT.add((byte[]) garbage);
    }
  }

  static void heap(String kind, int pause) throws Exception {
    System.out.println("ready");
    var ring = new ArrayDeque<byte[]>();
    if (kind.equals("cache") || kind.equals("thrash")) allocate(kind.equals("cache") ? 330 : 370, 1);
    for (int turn = 0; ; turn++, Thread.sleep(pause)) {
      switch (kind) {
        case "leak" -> KEPT.add(new byte[200_000]);
        case "busy-leak" -> allocate(20, 10);
        case "garbage", "cache" -> { for (int i = 0; i < 10; i++) garbage = new byte[100_000]; }
        case "batches" -> { if (turn % 30 == 0) KEPT.clear(); allocate(7, 1); }
        case "ring" -> { for (int i = 0; i < 4; i++) ring.add(new byte[100_000]); while (ring.size() > 200) ring.poll(); }
        case "thrash" -> { if (turn == 0) for (int i = 0; i < 300_000; i++) ring.add(new byte[8]); System.gc(); }
        default -> throw new IllegalArgumentException(kind);
      }
    }
  }

  /** Prints how many rounds of allocation it gets through, each time that it reads a byte. */
  static void work() throws IOException {
    System.out.println("ready");
    for (long rounds = 0; ; rounds++) {
      for (int i = 0; i < 20_000; i++) garbage = new int[32];
      if (System.in.available() > 0 && System.in.read() >= 0) System.out.println(rounds);
    }
  }

  static void deadlock() throws Exception {
    Object first = new Object(), second = new Object();
    ReentrantLock up = new ReentrantLock(), down = new ReentrantLock();
    var held = new CountDownLatch(4);
    var threads = List.of(
        new Thread(() -> { meet(held, 0); synchronized (first) { garbage = null; } }, "bystander"),
        new Thread(() -> cross(first, second, held), "left"),
        new Thread(() -> cross(second, first, held), "right \"one\""),
        new Thread(() -> { up.lock(); meet(held, 1); down.lock(); }, "twin"),
        new Thread(() -> { down.lock(); meet(held, 1); up.lock(); }, "twin"));
    threads.forEach(Thread::start);
    held.await();
    while (threads.stream().filter(it -> it.getState() == Thread.State.BLOCKED).count() < 3
        || !up.hasQueuedThreads() || !down.hasQueuedThreads()) Thread.sleep(10);
  }

  static void cross(Object mine, Object yours, CountDownLatch held) {
    synchronized (mine) { meet(held, 1); synchronized (yours) { garbage = null; } } // the deadlock
  }

  static void meet(CountDownLatch held, int locks) {
    if (locks > 0) held.countDown();
    try { held.await(); } catch (InterruptedException error) { throw new IllegalStateException(error); }
  }

  /** Its input and output are a MySQL session, on which it sleeps a second at a time. */
  static void client() throws IOException {
    System.err.println("ready");
    for (int turn = 0; ; turn++) {
      String query = "\3DO SLEEP(1), " + turn;
      System.out.write(((char) query.length() + "\0\0\0" + query).getBytes());
      System.out.flush();
      System.in.readNBytes(System.in.readNBytes(4)[0]);
      for (int i = 0; i < 50; i++) garbage = new byte[100_000];
    }
  }

  static void sockets(int port) throws Exception {
    for (int timeout : new int[] {0, 600_000}) {
      var socket = new Socket("127.0.0.1", port);
      socket.setSoTimeout(timeout);
      new Thread(() -> {
        try { socket.getInputStream().read(); } catch (IOException error) { garbage = error; }
      }, "port-" + socket.getLocalPort()).start();
    }
    garbage = new Socket("127.0.0.1", port);
  }
}
