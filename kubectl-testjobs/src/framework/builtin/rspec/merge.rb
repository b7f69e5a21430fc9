# frozen_string_literal: true

module Testjobs
  # In a dry run, which loads every spec file, has SimpleCov report on the data of all the run's processes.
  module Merge
    # `../../coverage.rs` describes these folders and the result.
    DATA = "/testjobs-coverage-data"
    REPORTS = "/testjobs-coverage-reports"
    WAIT_SECONDS = 600

    # @return [void]
    def start
      # `maximum_coverage_drop` compares with this file.
      last_run = File.join(::SimpleCov.coverage_path, ".last_run.json")
      File.write(File.join(REPORTS, ".last_run.json"), File.read(last_run)) if File.file?(last_run)
      ::SimpleCov.coverage_dir(REPORTS)
      ::SimpleCov.use_merging(true)
    end

    # @yield SimpleCov's own tasks at exit
    # @return [void]
    def finish(&tasks)
      return if $! && !($!.is_a?(SystemExit) && $!.success?)

      %w[json stringio zlib].each { |library| require library }
      File.write(File.join(REPORTS, ".resultset.json"), JSON.generate(stored_results))
      failure = failure_of(&tasks)
      result = ::SimpleCov.result
      File.write(File.join(REPORTS, "lcov.info"), result.files.map { |file| lcov(file) }.join)
      send = [File.readlink("/proc/self/exe"), File.join(__dir__, "send.rb"), REPORTS]
      merged = { percent: result.covered_percent.floor(2), floor: floor, failure: failure, root: Dir.pwd, send: send }
      LOG.write("\n[testjobs -] merged #{JSON.generate(merged)}\n")
      sleep WAIT_SECONDS
    end

    private

    # @return [Hash] the stored records as the results of several commands, in each of which a file occurs once
    def stored_results
      counts = Hash.new(0)
      results = Hash.new { |all, name| all[name] = { coverage: {}, timestamp: Time.now.to_i } }
      each_record { |file, coverage| results["process #{counts[file] += 1}"][:coverage][file] = coverage }
      results
    end

    # @yieldparam record [Array(String, Hash)]
    # @return [void]
    def each_record
      packed = StringIO.new(Dir.glob("#{DATA}/[0-9]*").sort.map { |chunk| File.binread(chunk) }.join)
      until packed.eof?
        member = Zlib::GzipReader.new(packed, encoding: "UTF-8")
        member.read.each_line { |line| yield JSON.parse(line) }
        packed.pos -= member.unused.to_s.bytesize
        member.finish
      end
    end

    # @return [String, nil] what SimpleCov said, if it would have failed the run
    def failure_of
      $stderr = said = StringIO.new
      yield
      nil
    rescue SystemExit => e
      said.string.strip unless e.success?
    ensure
      ($stderr = STDERR).write(said.string)
    end

    # @return [String, nil]
    def floor
      whole = floors(::SimpleCov.minimum_coverage)
      by_file = floors(::SimpleCov.minimum_coverage_by_file).map { |text| "#{text} in each file" }
      (whole + by_file).join(", ").then { |text| text unless text.empty? }
    end

    # @param setting [Hash, Numeric] a number in versions before 0.21
    # @return [Array<String>]
    def floors(setting)
      by_criterion = setting.is_a?(Numeric) ? { line: setting } : setting
      by_criterion.filter_map { |criterion, percent| "#{criterion} #{percent}%" unless percent.zero? }
    end

    # @param file [SimpleCov::SourceFile]
    # @return [String]
    def lcov(file)
      lines = (file.covered_lines + file.missed_lines).sort_by(&:number).map { |it| "DA:#{it.number},#{it.coverage}" }
      branches = file.branches.reject(&:skipped?).each_with_index.map do |branch, number|
        "BRDA:#{branch.report_line},0,#{number},#{branch.coverage}"
      end
      ["SF:#{file.filename}", *lines, *branches, "LF:#{lines.size}", "LH:#{file.covered_lines.size}", "end_of_record\n"].join("\n")
    end
  end

  Coverage.singleton_class.prepend(Merge)
end
