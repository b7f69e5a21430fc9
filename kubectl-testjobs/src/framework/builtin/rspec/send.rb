# frozen_string_literal: true

# send.rb FOLDER: prints the files of a folder, as `../../coverage.rs` describes.
Dir.chdir(ARGV.first)
$stdout.binmode
Dir.glob("**/*", File::FNM_DOTMATCH).select { |path| File.file?(path) }.each do |path|
  $stdout.write("#{File.size(path)} #{path}\n", File.binread(path))
end
$stdout.write("end\n")
