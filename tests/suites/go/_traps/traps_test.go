// The table of traps. The folder's name keeps it out of ./...
package traps

import (
	"fmt"
	"syscall"
	"testing"
	"time"
)

func TestNeighbour(t *testing.T) {}

func TestBefore(t *testing.T) {
	func() { t.Fatal("no database") }()
	t.Run("adds", func(t *testing.T) {})
}

func TestAfter(t *testing.T) { t.Cleanup(func() { t.Error("no database") }) }

func TestSkip(t *testing.T) { t.Skip("waits") }

func TestExit(t *testing.T) { syscall.Exit(0) }

func TestCrash(t *testing.T) { panic("out of cheese") }

func TestHang(t *testing.T) { time.Sleep(time.Hour) }

func TestTwins(t *testing.T) {
	t.Run("adds", func(t *testing.T) { t.Error("tax is wrong") })
	t.Run("adds", func(t *testing.T) {})
}

func TestÉté_1(t *testing.T) { t.Run("costs $5 (a+b) [x]", func(t *testing.T) {}) }

func TestPassNot(t *testing.T) { t.Error("tax is wrong") }

func TestPass(t *testing.T) { fmt.Print("no newline") }
