// Tests that behave differently in one process than apart.
package unrulypairs

import (
	"flag"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

var leaked, prepared bool

func besideOthers() bool { return strings.Contains(flag.Lookup("test.run").Value.String(), "|") }

func TestMain(m *testing.M) {
	code := m.Run()
	if leaked {
		fmt.Println("a goroutine has leaked")
		code = 1
	}
	os.Exit(code)
}

func TestPasses(t *testing.T) {}

func TestFailsBesideOthers(t *testing.T) {
	if besideOthers() {
		t.Error("not alone")
	}
}

func TestLeaks(t *testing.T) { leaked = true }

func TestLeaksBesideOthers(t *testing.T) { leaked = besideOthers() }

func TestEatsMemoryBesideOthers(t *testing.T) {
	if besideOthers() {
		zero, _ := os.Open("/dev/zero")
		_, _ = zero.Read(make([]byte, 512<<20))
	}
}

func TestHangsBesideOthers(t *testing.T) {
	if besideOthers() {
		time.Sleep(2 * time.Second)
		fmt.Println("waiting")
		time.Sleep(time.Hour)
	}
}

func TestHangs(t *testing.T) { time.Sleep(time.Hour) }

func TestPrepares(t *testing.T) { prepared = true }

func TestNeedsPreparation(t *testing.T) {
	if !prepared {
		t.Error("not prepared")
	}
}
