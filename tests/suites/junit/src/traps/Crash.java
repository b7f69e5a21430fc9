package traps;

import org.junit.jupiter.api.*;

class Crash {
  @Test void crashes() { Runtime.getRuntime().halt(134); }
}
