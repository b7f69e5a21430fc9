# frozen_string_literal: true

require_relative "coverage"

# Writes the marks that `../../marks/log.rs` reads. It listens to RSpec's reporter, so the project's formatters stay in place.
module Testjobs
  # Examples may replace or reopen the standard streams.
  LOG = $stdout.dup.tap { |log| log.sync = true }
  TOKEN = Random.urandom(4).unpack1("H*")
  TEXT_CHARS = 3000
  # The number of each example that this process was asked to run.
  NUMBERS = ARGV.reverse.take_while { |word| word != "--order=defined" }.reverse.uniq.each.with_index(1).to_h

  class << self
    # @return [RSpec::Core::Reporter, nil] the run's own reporter, since examples may create others
    attr_accessor :reporter

    # @param text [#to_s]
    # @return [String]
    def clip(text)
      text.to_s.dup.force_encoding("UTF-8").scrub[0, TEXT_CHARS]
    end

    # Writes JSON by hand, to avoid loading a json gem whose version the project may pin.
    # @param text [String]
    # @return [String]
    def quote(text)
      %("#{clip(text).gsub(/[\x00-\x1f"\\]/) { |char| format('\\u%04x', char.ord) }}")
    end

    # @param word [String]
    # @param text [#to_s]
    # @return [void]
    def mark(word, text = "")
      STDOUT.flush unless STDOUT.closed?
      LOG.write("[testjobs #{TOKEN}] #{word} #{clip(text).gsub(/\s*[\r\n]\s*/, ' ')}\n")
    end

    # @param example [RSpec::Core::Example]
    # @return [String]
    def name_of(example)
      example.id.delete_prefix("./")
    end

    # @return [void]
    def list
      return if @is_broken

      if RSpec.configuration.inclusion_filter.rules.key?(:focus)
        abort "A focus mark would hide the other examples. Take out fit, fdescribe, fcontext or `focus: true`."
      end
      groups = RSpec.world.example_groups.flat_map(&:descendants)
      examples = groups.flat_map(&:filtered_examples)
      examples.each { |example| mark("TESTS", %([#{quote(name_of(example))},null,[""]])) }
      mark("LISTED", examples.size)
    end

    # @param example [RSpec::Core::Example]
    # @return [void]
    def started(example)
      @latest = NUMBERS[name_of(example)]
      mark("START", "#{@latest} #{name_of(example)}") if @latest
    end

    # @param word [String]
    # @param example [RSpec::Core::Example]
    # @param message [String, nil]
    # @return [void]
    def result(word, example, message = nil)
      return unless @latest

      # A shared example is defined in another file than the one that its id names.
      file = example.metadata[:file_path].delete_prefix("./")
      mark("FILE", quote(file)) unless name_of(example).start_with?("#{file}[")
      mark("TITLE", quote(example.full_description[0, 1000]))
      mark(word, "#{@latest} #{example.execution_result.run_time}s@#{example.metadata[:line_number]} #{message}")
    end

    # @param text [String]
    # @return [void]
    def traceback(text)
      mark("----", "Traceback")
      LOG.write("#{clip(text).strip}\n")
    end

    # rspec-retry counts an example's earlier tries in its metadata.
    # @param example [RSpec::Core::Example]
    # @return [void]
    def passed(example)
      result(example.metadata[:retry_attempts].to_i.positive? ? "FLAKY" : "PASSED", example)
    end

    # @param example [RSpec::Core::Example]
    # @return [void]
    def failed(example)
      traceback(RSpec::Core::Notifications::ExampleNotification.for(example).fully_formatted(1, Plain))
      result("FAILED", example, "#{example.full_description}: #{clip(example.execution_result.exception.message)}")
    end

    # Reports a file that does not load. RSpec then runs no example.
    # @param file [String] a path, or what was given to `--require`
    # @param error [Exception]
    # @return [void]
    def broken(file, error)
      @is_broken = true
      file = $LOAD_PATH.map { |folder| File.join(folder, "#{file}.rb") }.find { |path| File.file?(path) } || file
      file = File.expand_path(file).delete_prefix("#{Dir.pwd}/")
      frames = error.backtrace.to_a.select { |frame| frame.start_with?(Dir.pwd) }
      details = ["#{error.class}: #{error.message}", *frames].join("\n")
      line = details[/#{Regexp.escape(file)}:([1-9]\d*)/, 1] || "null"
      LOG.write("[testjobs #{TOKEN}] BROKEN [#{quote(file)},#{line},#{quote(details)},#{quote(details)}]\n")
    end

    # Blames an error outside any example. A group's `after` hook runs after the group's last example.
    # @param context [String]
    # @param error [Exception]
    # @return [void]
    def fault(context, error)
      file = context[/while loading (.+)\.\z/, 1]
      return broken(file, error) if file && RSpec.configuration.dry_run?

      return unless reporter

      numbers = context.include?(":context") ? [@latest].compact : NUMBERS.values
      numbers.each { |number| mark("FAILED", "#{number} - #{context} #{clip(error.message)[0, 500]}") }
    end

    # @param event [Symbol]
    # @param note [Object] RSpec's notification
    # @return [void]
    def handle(event, note)
      case event
      when :example_started then started(note.example)
      # After `exit`, RSpec may report an example that has no status.
      when :example_passed then passed(note.example) if $!.nil?
      when :example_pending then result("SKIPPED", note.example, note.example.execution_result.pending_message)
      when :example_failed then failed(note.example)
      when :close then mark("CLOSED") if $!.nil?
      end
    end
  end

  # Leaves colours out of a failure's text.
  module Plain
    # @param text [String]
    # @return [String]
    def self.wrap(text, _colour)
      text
    end
  end

  # Prepended to RSpec's reporter.
  module Listener
    # @param event [Symbol]
    # @param note [Object]
    # @return [void]
    def notify(event, note)
      Testjobs.reporter ||= self if event == :start
      if equal?(Testjobs.reporter)
        Testjobs::Coverage.take_over
        RSpec.configuration.dry_run? ? (Testjobs.list if event == :start) : Testjobs.handle(event, note)
      end
      super
    end

    # @param error [Exception]
    # @param context [String]
    # @return [void]
    def notify_non_example_exception(error, context)
      Testjobs.fault(context, error) if equal?(Testjobs.reporter || self)
      super
    end
  end

  mark("BEGIN")
  RSpec::Core::Reporter.prepend(Listener)
end
