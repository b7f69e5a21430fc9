package traps;

import org.junit.jupiter.api.*;

class Hang {
  @Test void hangs() throws InterruptedException { Thread.currentThread().join(); }
}
