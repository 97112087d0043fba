"""What everything else stands on: Aesara's start-up, parameters, state files and compilation."""
