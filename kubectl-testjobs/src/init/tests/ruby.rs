use super::{error, suite};

#[test]
fn the_version_comes_from_a_version_file_the_gemfile_or_a_gemspec() {
    for (file, text, image) in [
        (".ruby-version", "ruby-3.2.2\n", "ruby:3.2.2"),
        (".tool-versions", "nodejs 20\nruby 3.1.4", "ruby:3.1.4"),
        ("Gemfile", "ruby \"~> 3.1.0\"", "ruby:3.1"),
        ("Gemfile", "ruby '3.0.6'", "ruby:3.0.6"),
        ("Gemfile", "# ruby '2.7.1'\nruby file: '.ruby-version'", "ruby:3.3"),
        ("a.gemspec", "s.required_ruby_version = ['>= 2.7', '< 3.2']", "ruby:3.1"),
        (
            "a.gemspec",
            "s.required_ruby_version = Gem::Requirement.new(\">= 3.4\".freeze)",
            "ruby:3.4",
        ),
    ] {
        assert_eq!(
            suite(&[("Gemfile", ""), (".rspec", ""), (file, text)]).image.value,
            image,
            "{text}"
        );
    }
}

#[test]
fn gems_come_from_the_cache_the_gemfile_or_the_gemspec() {
    let cached = suite(&[("Gemfile", "gem 'rspec'"), ("vendor/cache/a.gem", "")]);
    assert_eq!(cached.setup.value, ["bundle install --local"]);
    let gemspec = "s.add_dependency 'rack'\ns.add_development_dependency('rspec', '~> 3')";
    assert_eq!(
        suite(&[("a.gemspec", gemspec)]).setup.value,
        ["gem install --no-document rack rspec"]
    );
}

#[test]
fn minitest_is_not_taken_for_rspec() {
    let message = error(&[("Gemfile", "gem 'minitest'\ngem 'rspec-mocks'")]);
    assert!(message.contains("Gemfile does not name RSpec"));
}
