"""Many runs side by side: methods by seeds."""
