package traps;

import org.junit.jupiter.api.*;

/** Its test also silences the launcher's summary. */
class Odd {
  static class Été$1 {
    @Test @DisplayName("<a & \"b\"> ]]>") void costs() { System.out.close(); }
  }
}
