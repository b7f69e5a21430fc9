# frozen_string_literal: true

# Writes the marks that `mod.rs` reads. It listens to RSpec's reporter, so the project's formatters stay.
module Testjobs
  # Examples may replace or reopen the standard streams.
  LOG = $stdout.dup.tap { |log| log.sync = true }
  TOKEN = Random.urandom(4).unpack1("H*")
  TEXT_CHARS = 3000

  class << self
    # @return [RSpec::Core::Reporter, nil] the run's own, since examples may make others
    attr_accessor :reporter

    # The text is a JSON string, made by hand so as not to load a library that the project may pin.
    # @param word [String]
    # @param text [#to_s]
    # @return [void]
    def mark(word, text = "")
      STDOUT.flush unless STDOUT.closed?
      plain = text.to_s.dup.force_encoding("UTF-8").scrub[0, TEXT_CHARS]
      escaped = plain.gsub(/[\x00-\x1f"\\]/) { |char| format("\\u%04x", char.ord) }
      LOG.write(%([testjobs #{TOKEN}] #{word} "#{escaped}"\n))
    end

    # @param example [RSpec::Core::Example]
    # @return [String]
    def name_of(example)
      example.id.delete_prefix("./")
    end

    # @return [void]
    def list
      if RSpec.configuration.inclusion_filter.rules.key?(:focus)
        abort "A focus mark would hide the other examples. Take out fit, fdescribe, fcontext or `focus: true`."
      end
      groups = RSpec.world.example_groups.flat_map(&:descendants)
      examples = groups.flat_map(&:filtered_examples)
      examples.each { |example| mark("EXAMPLE", name_of(example)) }
      mark("LISTED", examples.size)
    end

    # @param example [RSpec::Core::Example]
    # @return [void]
    def failed(example)
      lines = RSpec::Core::Notifications::ExampleNotification.for(example).fully_formatted(1, Plain)
      error = example.execution_result.exception
      mark("FAILED", "#{example.full_description}: #{error.message.to_s.scrub.split.join(' ')}\n#{lines}")
    end

    # @param event [Symbol]
    # @param note [Object] RSpec's notification
    # @return [void]
    def hear(event, note)
      case event
      when :example_started then mark("START", name_of(note.example))
      # After `exit`, RSpec may report an example that has no status.
      when :example_passed then mark("PASSED") if $!.nil?
      when :example_pending then mark("SKIPPED", note.example.execution_result.pending_message)
      when :example_failed then failed(note.example)
      when :example_finished then mark("TOOK", note.example.execution_result.run_time)
      when :close then mark("END") if $!.nil?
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
        RSpec.configuration.dry_run? ? (Testjobs.list if event == :start) : Testjobs.hear(event, note)
      end
      super
    end

    # @param error [Exception]
    # @param context [String]
    # @return [void]
    def notify_non_example_exception(error, context)
      word = context.include?(":context") ? "GROUP_FAULT" : "SUITE_FAULT"
      Testjobs.mark(word, "#{context} #{error.message}") if equal?(Testjobs.reporter)
      super
    end
  end

  mark("BEGIN")
  RSpec::Core::Reporter.prepend(Listener)
end
