package shop;

public class VintageTest {
  @org.junit.Test public void stillRuns() {}
}
