# frozen_string_literal: true

module Testjobs
  # Delivers what SimpleCov has measured. A process runs only some examples, so it writes no report and judges no floor.
  module Coverage
    # `../../../evidence/coverage.rs` reads these marks.
    PREFIX = "[testjobs -] coverage"
    LINE_BYTES = 2250
    PID = Process.pid

    class << self
      # Replaces what SimpleCov does at exit, if the project has started it.
      # @return [void]
      def take_over
        return if @taken || !defined?(::SimpleCov) || !defined?(::Coverage) || !::Coverage.running?

        @taken = true
        ::SimpleCov.singleton_class.prepend(ExitTasks)
        start
      end

      # @return [void]
      def start
        require "tmpdir"
        # The project's own folder may be read-only, or shared with other pods.
        ::SimpleCov.coverage_dir(Dir.mktmpdir(nil, File.writable?("/tmp") ? "/tmp" : "/dev/shm"))
        LOG.write("#{PREFIX} measuring\n") unless RSpec.configuration.dry_run?
      end

      # Writes a record `[FILE, COVERAGE]` for each file. A forked child stores its result for its parent to read.
      # @return [void]
      def finish
        result = ::SimpleCov.result
        return if Process.pid != PID || RSpec.configuration.dry_run?

        require "json"
        require "zlib"
        files = result ? result.to_hash.values.first["coverage"] : {}
        packed = Zlib.gzip(files.map { |record| "#{JSON.generate(record)}\n" }.join)
        lines = [packed].pack("m#{LINE_BYTES}").lines(chomp: true).map { |line| "| #{line}" }
        ["begin", *lines, "end"].each { |text| LOG.write("#{PREFIX} #{text}\n") }
      end
    end

    # Prepended to SimpleCov.
    module ExitTasks
      # @param args [Array] SimpleCov 1.1 passes an exit status, and earlier versions pass nothing.
      # @return [void]
      def run_exit_tasks!(*args)
        Testjobs::Coverage.finish { super(*args) }
      end
    end
  end
end
