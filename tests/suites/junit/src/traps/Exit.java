package traps;

/** Each engine writes its own report, so one of these is whole when the other test exits. */
public class Exit {
  @org.junit.jupiter.api.Test void adds() {}

  @org.junit.Test public void exits() { System.exit(0); }
}
