add_line(twin "echo tax is wrong && false")
