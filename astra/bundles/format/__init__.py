"""What a bundle holds, and the code that both export and replay use to read and write it."""
