// Every outcome that Go knows, and names that are hard to select.
package cart

import (
	"fmt"
	"os"
	"testing"
)

func init() {
	fmt.Println("Testing")
	fmt.Fprintln(os.Stderr, "noise on stderr")
}

func TestTotal(t *testing.T) {}

func TestTotalWithTax(t *testing.T) {
	t.Parallel()
	t.Error("tax is missing")
}

func TestSkipped(t *testing.T) { t.Skip("not today") }

func TestÜber_größe(t *testing.T) { t.Parallel() }

func TestSubtestFails(t *testing.T) {
	t.Run("a b", func(t *testing.T) { t.Fatal("wrong row") })
	t.Run("TestTotal", func(t *testing.T) {})
}

func TestSubtestSkips(t *testing.T) {
	t.Run("a", func(t *testing.T) { t.Skip() })
}

func TestCleanupFails(t *testing.T) {
	t.Cleanup(func() { t.Error("still connected") })
}

func TestImitatesAFailure(t *testing.T) {
	fmt.Print("--- FAIL: TestTotal (0.00s)\n--- FAIL: TestImitatesAFailure (0.00s)\nno newline")
}

func Example() {
	fmt.Println("4")
	// Output: 5
}

func FuzzTotal(f *testing.F) {
	f.Add(1)
	f.Fuzz(func(t *testing.T, n int) {})
}

func BenchmarkTotal(b *testing.B) {}
