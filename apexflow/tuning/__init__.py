"""The loop at work on itself: slots of numbers, and the policy that moves the budget."""
